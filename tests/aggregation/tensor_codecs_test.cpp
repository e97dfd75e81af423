// powersgd, a user's codec with state, and the codecs auto and lossless.
#include <ringlet/codec.hpp>

#include <fstream>

#include "tests/aggregation/support.hpp"
#include "tests/support/hosts.hpp"

namespace ringlet::test {
namespace {

constexpr const char* kPower = "powersgd:rank=2,links=all";

/// Two matrices, and a vector that travels whole.
struct Layers {
  Floats a = Floats(40 * 33), b = Floats(21 * 5 * 7), bias = Floats(40);
  Tensors tensors() {
    return {{"a", a.data(), DataType::f32, {40, 33}},
            {"b", b.data(), DataType::f32, {21, 5, 7}},
            tensor("bias", bias)};
  }
  void set(int rank, int step) {
    for (Floats* values : {&a, &b, &bias}) fill(*values, noise, rank, step);
  }
  static void aggregate(Aggregator& aggregator) {
    for (const char* name : {"bias", "b", "a"}) aggregator.submit(name);
    aggregator.wait();
  }
  bool operator==(const Layers&) const = default;
};

TEST(PowerSgd, GivesASumOfItsRankExactlyForAFewBytes) {
  on_ranks(2, [](Communicator& world) {
    constexpr std::size_t kSide = 300;
    Floats m(kSide * kSide), wanted = m;
    Aggregator aggregator(world, Tensors{{"m", m.data(), DataType::f32, {kSide, kSide}}},
                          {.codec = kPower});
    for (std::size_t i = 0; i < m.size(); ++i) {
      const auto term = [&](int rank) {
        return noise(rank, 1, i / kSide) * noise(rank, 2, i % kSide);
      };
      m[i] = term(world.rank());
      wanted[i] = (term(0) + term(1)) / 2;
    }
    const std::uint64_t before = aggregator.statistics().bytes_sent;
    aggregator.submit("m");
    aggregator.wait();
    EXPECT_TRUE(near(m, wanted, 1e-4));
    EXPECT_LT(aggregator.statistics().bytes_sent - before, 6000U);
  });
}

TEST(PowerSgd, LosesNothingAndGivesTheSameBitsWithAnyBuckets) {
  on_ranks(2, [](Communicator& world) {
    std::array<Layers, 2> last;
    for (const bool apart : {false, true}) {
      Layers& g = last[apart];
      Floats missing(g.a.size());
      Aggregator aggregator(
          world, g.tensors(),
          {.op = Op::sum, .bucket_bytes = apart ? 1U : 1U << 20, .codec = kPower});
      for (int step = 0; step < 6; ++step) {
        if (step == 1 && apart) aggregator.rebuild();
        g.set(world.rank(), step);
        const Floats given = summed(world, g.a), bias = summed(world, g.bias);
        Layers::aggregate(aggregator);
        for (std::size_t i = 0; i < given.size(); ++i) missing[i] += given[i] - g.a[i];
        EXPECT_EQ(g.bias, bias);
        EXPECT_TRUE(same_everywhere(world, g.b));
      }
      EXPECT_TRUE(near(summed(world, array_named(aggregator, "own/residual/a")), missing, 1e-4));
    }
    EXPECT_EQ(last[0], last[1]);
  });
}

TEST(PowerSgd, KeepsZerosAndSkipsAStepThatIsNotFinite) {
  on_ranks(3, [](Communicator& world) {
    for (const bool feedback : {true, false}) {
      std::array<Layers, 2> last;
      for (const bool spoils : {false, true}) {
        Layers& g = last[spoils];
        Aggregator aggregator(world, g.tensors(),
                              {.bucket_bytes = 1, .codec = kPower, .feedback = feedback});
        Layers::aggregate(aggregator);
        EXPECT_EQ(g, Layers());
        for (int step = 3; step <= 6; ++step) {
          if (step == 5 && !spoils) continue;
          g.set(world.rank(), step);
          if (step == 5 && world.rank() == 1) g.b[17] = INFINITY;
          Layers::aggregate(aggregator);
          EXPECT_EQ(std::ranges::all_of(g.b, [](float v) { return std::isfinite(v); }), step != 5);
        }
        EXPECT_NE(g.a, Layers().a);
      }
      EXPECT_EQ(last[0], last[1]);
    }
  });
}

TEST(PowerSgd, FindsAGradientWhereThereWasNone) {
  on_ranks(2, [](Communicator& world) {
    constexpr std::size_t kSide = 64, kHalf = kSide / 2;
    Floats m(kSide * kSide);
    Aggregator aggregator(world, Tensors{{"m", m.data(), DataType::f32, {kSide, kSide}}},
                          {.codec = kPower});
    for (int step = 0; step < 5; ++step) {
      for (std::size_t i = 0; i < m.size(); ++i) {
        const bool is_low = i / kSide >= kHalf, is_right = i % kSide >= kHalf;
        m[i] = is_low != is_right ? 0
               : is_low           ? static_cast<float>(step > 0)
                                  : noise(0, step, i) / 1000;
      }
      aggregator.submit("m");
      aggregator.wait();
    }
    EXPECT_NEAR(m.back(), 1, 0.01);
  });
}

TEST(PowerSgd, TakesConstantsOfAnySize) {
  on_ranks(2, [](Communicator& world) {
    for (const float constant : {1e38F, 1.0F, 1e-30F, 1e-42F}) {
      Layers g;
      Aggregator aggregator(world, g.tensors(), {.codec = kPower});
      for (int step = 0; step < 2; ++step) {
        std::ranges::fill(g.a, constant);
        Layers::aggregate(aggregator);
        EXPECT_TRUE(near(g.a, Floats(g.a.size(), constant), 1e-4 * constant + 1e-42)) << constant;
      }
    }
  });
}

TEST(PowerSgd, GoesOnBitForBitFromAFileAndWithANewRank) {
  const ScratchDirectory folder;
  on_ranks(3, [&](Communicator& world) {
    Communicator part = world.split(world.rank() < 2 ? 0 : 1, 0);
    Layers g, other;
    const auto step = [&](Layers& layers, Aggregator& aggregator, int number) {
      layers.set(world.rank(), number);
      Layers::aggregate(aggregator);
    };
    std::optional<Aggregator> first;
    Floats q(2 * 33);
    if (world.rank() < 2) {
      step(g, first.emplace(part, g.tensors(), AggregatorOptions{.codec = kPower}), 1);
      first->save(folder / std::to_string(world.rank()));
      Aggregator second(part, other.tensors(), {.codec = kPower, .seed = 9});
      second.load(folder / std::to_string(world.rank()));
      step(g, *first, 2), step(other, second, 2);
      EXPECT_EQ(g, other);
      q = array_named(*first, "own/codec/a");
      first->join(world);
    } else {
      first.emplace(world, g.tensors(), AggregatorOptions{.codec = kPower});
    }
    world.run(broadcast(q.data(), q.data(), q.size(), DataType::f32, 0));
    EXPECT_NE(q, Floats(q.size()));
    EXPECT_EQ(array_named(*first, "own/codec/a"), q);
  });
}

TEST(PowerSgd, SendsItsResidualOnceNoLinkIsLeftToCompress) {
  on_ranks(2, [](Communicator& world) {
    Layers g;
    Aggregator aggregator(world, g.tensors(), {.codec = kPower});
    g.set(world.rank(), 1);
    Layers::aggregate(aggregator);
    const Floats residual = array_named(aggregator, "own/residual/a");
    Communicator alone = world.split(world.rank(), 0);
    aggregator.join(alone);
    std::ranges::fill(g.a, 0);
    Layers::aggregate(aggregator);
    EXPECT_EQ(g.a, residual);
    EXPECT_EQ(array_named(aggregator, "own/codec/a").size(), 2 * 33U);
  });
}

TEST(TensorCodecs, AreRefusedWhereNoShapesAreKnown) {
  on_ranks(2, [](Communicator& world) {
    Layers g;
    for (const char* codec : {"powersgd", "auto"}) {
      Call call = allreduce(g.a.data(), g.a.data(), g.a.size(), DataType::f32);
      call.codec = codec;
      EXPECT_TRUE(throws({ErrorCode::invalid_argument, {"is for an Aggregator"}},
                         [&] { world.run(call); }));
    }
    EXPECT_TRUE(throws({ErrorCode::invalid_argument, {"is for an Aggregator"}},
                       [&] { LocalSteps(world, g.tensors(), {.codec = kPower}); }));
  });
}

/// Sets every element to the sum of the ranks' first elements, and counts its rounds. It fails if
/// that sum is negative.
struct FirstOnly final : TensorCodec {
  Sizes sizes(std::span<const std::size_t> /*shape*/) const override { return {1, 2}; }
  std::size_t advance(const TensorStage& tensor) const override {
    tensor.state[1] = static_cast<float>(tensor.seed % 1000);
    if (tensor.stage == 0) return tensor.message[0] = tensor.values[0], ++tensor.state[0], 1;
    if (tensor.message[0] < 0) throw std::runtime_error("it is negative");
    std::ranges::fill(tensor.values, tensor.message[0]);
    return 0;
  }
};

TEST(TensorCodecs, OfTheUserKeepTheirStateOnlyWhenARoundSucceeds) {
  on_ranks(2, [](Communicator& world) {
    register_tensor_codec("first", [](CodecParameters&) { return std::make_unique<FirstOnly>(); });
    Floats g = {3, 100};
    Aggregator aggregator(world, Tensors{tensor("g", g)},
                          {.op = Op::sum, .codec = "first:links=all", .seed = 1U + world.rank()});
    aggregator.submit("g");
    aggregator.wait();
    EXPECT_EQ(g, Floats(2, 6));
    g[0] = -1;
    aggregator.submit("g");
    EXPECT_TRUE(
        throws({ErrorCode::system, {"first", "it is negative"}}, [&] { aggregator.wait(); }));
    EXPECT_EQ(array_named(aggregator, "own/codec/g")[0], 1);
    EXPECT_TRUE(same_everywhere(world, array_named(aggregator, "own/codec/g")));
  });
}

TEST(Codecs, OfAnEarlierProgramKeepANameThatIsNowBuiltIn) {
  on_ranks(1, [](Communicator& world) {
    const auto make = [](CodecParameters&) { return std::make_unique<FirstOnly>(); };
    register_tensor_codec("int2", make);
    EXPECT_TRUE(throws({ErrorCode::invalid_argument, {"already"}},
                       [&] { register_tensor_codec("int2", make); }));
    Floats g(1);
    Aggregator aggregator(world, Tensors{tensor("g", g)}, {.codec = "int2"});
    EXPECT_EQ(array_named(aggregator, "own/codec/g"), Floats(2));
  });
}

TEST(Lossless, TakesDoublesAndKeepsNoResidual) {
  on_ranks(2, [](Communicator& world) {
    Doubles y(3000);
    LocalSteps sync(world, Tensors{tensor("y", y)}, {.codec = "lossless:links=all"});
    std::ranges::fill(y, world.rank() + 0.1);
    const std::uint64_t before = sync.statistics().bytes_sent;
    sync.step(0);
    EXPECT_EQ(y, Doubles(3000, (0.1 + 1.1) / 2));
    EXPECT_LT(sync.statistics().bytes_sent - before, 2000U);
    for (const Tensor& array : sync.arrays()) EXPECT_FALSE(array.name.starts_with("own/residual"));
  });
}

/// Checks the codec that an Aggregator and LocalSteps choose over links of 1 Gbit/s.
void expect_choice(const std::string& codec, std::string_view wanted, Environment environment = {},
                   const std::vector<int>& hosts = {0, 1}) {
  const ScratchDirectory folder;
  std::ofstream(folder / "hosts.json") << R"({"version": 1, "slice_gbit": 1})";
  environment.insert({"RINGLET_TOPOLOGY", folder / "hosts.json"});
  run_job({2, environment, hosts}, [&](int rank) {
    Communicator world = init();
    Floats g(1 << 20), y = g;
    Aggregator aggregator(world, Tensors{tensor("g", g)}, {.op = Op::sum, .codec = codec});
    LocalSteps sync(world, Tensors{tensor("y", y)}, {.codec = codec});
    fill(g, noise, rank, 0);
    const Floats exact = summed(world, g);
    aggregator.submit("g");
    aggregator.wait();
    sync.step(0);
    EXPECT_EQ(aggregator.chosen_codec(), wanted) << codec;
    EXPECT_EQ(sync.chosen_codec(), wanted);
    EXPECT_EQ(g == exact, wanted == "none");
    EXPECT_TRUE(same_everywhere(world, g));
  });
}

TEST(Auto, ChoosesTheQuickestCodecWithinTheError) {
  NEEDS_TEST_HOSTS();
  expect_choice("auto", "int8");
  expect_choice("auto:error=0.001", "int16");
  expect_choice("auto:error=1", "int2");
  expect_choice("auto:error=0", "none");
  expect_choice("auto:links=slices", "none");
  expect_choice("auto", "none", {{"RINGLET_SUMS", "invariant"}});
  expect_choice("auto:links=all", "none", {}, {0, 0});
}

}  // namespace
}  // namespace ringlet::test
