#include "tests/aggregation/support.hpp"

namespace ringlet::test {
namespace {

constexpr const char* kSparse = "topk:ratio=0.1,links=all";
constexpr const char* kRandom = "int4:rounding=stochastic,links=all";

TEST(Codecs, ResidualsFollowTheirTensorsIntoNewBuckets) {
  on_ranks(3, [](Communicator& world) {
    std::array<Floats, 4> g = {Floats(7), Floats(1001), Floats(129), Floats(50)};
    std::array<Floats, 4> given = g, got = g;
    Tensors tensors = {tensor("0", g[0]), tensor("1", g[1]), tensor("2", g[2]), tensor("3", g[3])};
    tensors[3].codec = "none";
    Aggregator aggregator(world, tensors, {.op = Op::sum, .bucket_bytes = 4100, .codec = kSparse});
    for (int step = 0; step < 6; ++step) {
      if (step == 1) aggregator.rebuild();
      EXPECT_EQ(aggregator.buckets()[0].tensors[0], step == 0 ? "0" : "3");
      for (int t = 3; t >= 0; --t) {
        fill(g[t], noise, world.rank(), step + t);
        for (std::size_t i = 0; i < g[t].size(); ++i) given[t][i] += g[t][i];
        aggregator.submit(tensors[t].name);
      }
      aggregator.wait();
      EXPECT_GT(std::ranges::count(g[1], 0), 600);
      for (int t = 0; t < 4; ++t) {
        for (std::size_t i = 0; i < g[t].size(); ++i) got[t][i] += g[t][i];
      }
    }
    for (int t = 0; t < 4; ++t) {
      const Floats kept =
          t < 3 ? array_named(aggregator, "own/residual/" + tensors[t].name) : Floats(50);
      for (std::size_t i = 0; i < kept.size(); ++i) given[t][i] -= kept[i];
      EXPECT_TRUE(near(got[t], summed(world, given[t]), 1e-4)) << "tensor " << t;
      EXPECT_TRUE(same_everywhere(world, got[t]));
    }
  });
}

TEST(Codecs, AStepWithANanIsAsIfSkippedInEveryBucket) {
  on_ranks(3, [](Communicator& world) {
    for (const char* codec : {kSparse, kRandom}) {
      std::array<Floats, 2> last;
      for (const bool skips : {false, true}) {
        Floats a(300), b(300);
        Aggregator aggregator(world, Tensors{tensor("a", a), tensor("b", b)},
                              {.bucket_bytes = 1, .codec = codec});
        for (int step = 3; step <= 6; ++step) {
          if (step == 5 && skips) continue;
          fill(a, noise, world.rank(), step);
          fill(b, noise, world.rank(), -step);
          if (step == 5 && world.rank() == 1) b[17] = NAN;
          aggregator.submit("a");
          aggregator.submit("b");
          aggregator.wait();
          EXPECT_EQ(std::ranges::all_of(b, [](float v) { return std::isfinite(v); }), step != 5);
        }
        last[skips] = a;
        last[skips].insert(last[skips].end(), b.begin(), b.end());
      }
      EXPECT_EQ(last[0], last[1]) << codec;
    }
  });
}

TEST(Codecs, ASumThatOverflowsItsTypeLeavesNoResidual) {
  on_ranks(2, [](Communicator& world) {
    constexpr std::uint16_t kOne = 0x3c00, k40000 = 0x78e2, kInfinity = 0x7c00;
    std::vector<std::uint16_t> g(300, kOne);
    g[7] = k40000;
    Aggregator aggregator(world, Tensors{{"g", g.data(), DataType::f16, {g.size()}}},
                          {.op = Op::sum, .codec = kSparse});
    aggregator.submit("g");
    aggregator.wait();
    EXPECT_EQ(g[7], kInfinity);
    EXPECT_EQ(array_named(aggregator, "own/residual/g"), Floats(300));
  });
}

TEST(Codecs, ThatTheExchangeCannotTakeAreRefusedByJoin) {
  on_ranks(2, [](Communicator& world) {
    Communicator alone = world.split(world.rank());
    Floats g(300, 1);
    Aggregator aggregator(
        alone, Tensors{tensor("g", g)},
        {.exchange = AggregatorOptions::Exchange::all_gather, .codec = "bf16:links=all"});
    EXPECT_TRUE(
        throws({ErrorCode::invalid_argument, {"takes no codec"}}, [&] { aggregator.join(world); }));
    aggregator.submit("g");
    EXPECT_EQ(aggregator.wait(), 1);
  });
}

TEST(Codecs, OddLengthsAndExtremesShareABucket) {
  for (const int size : {3, 5}) {
    on_ranks(size, [&](Communicator& world) {
      // The first four fill a block each, so that they do not share a quantisation step.
      std::map<std::string, Floats> g = {{"a zeros", Floats(128)},
                                         {"b constant", Floats(128, 3)},
                                         {"c subnormal", Floats(128, 1e-42F)},
                                         {"d huge", Floats(128, 6e37F)}};
      for (const std::size_t count : {1, 7, 129, 1001})
        fill(g["e" + std::to_string(count)] = Floats(count), noise, world.rank(), 0);
      const auto given = g;
      Tensors tensors;
      for (auto& [name, values] : g) tensors.push_back(tensor(name, values));
      Aggregator aggregator(world, tensors, {.codec = "int8:links=all"});
      for (const Tensor& gradient : tensors) aggregator.submit(gradient.name);
      aggregator.wait();
      for (const auto& [name, values] : given) {
        const double largest = name[0] == 'e' ? 1 : values[0];
        const double bound = name[0] == 'c' ? largest : largest / 127;
        EXPECT_TRUE(near(g[name], summed(world, values, Op::average), bound)) << name;
        EXPECT_TRUE(same_everywhere(world, g[name]));
      }
    });
  }
}

TEST(Codecs, ANanInOneRanksParametersShowsOnAllAndLoadingClearsIt) {
  const ScratchDirectory folder;
  on_ranks(3, [&](Communicator& world) {
    for (LocalOptions options : {diloco(1), scaffold(1)}) {
      Floats y(300);
      options.codec = kSparse;
      LocalSteps sync(world, Tensors{tensor("y", y)}, options);
      const std::string path = folder / std::to_string(world.rank());
      train_step(sync, y, world.rank(), 0);
      sync.save(path);
      train_step(sync, y, world.rank(), 1);
      const Floats expected = y;
      if (world.rank() == 1) y[17] = NAN;
      sync.step(0.1);
      EXPECT_TRUE(std::isnan(y[17]));
      sync.load(path);
      train_step(sync, y, world.rank(), 1);
      EXPECT_EQ(y, expected);
    }
  });
}

TEST(Codecs, ThoseThatCannotWorkAreRefusedAtTheStart) {
  on_ranks(2, [](Communicator& world) {
    Doubles wide(4);
    Floats g(4);
    EXPECT_TRUE(throws({ErrorCode::invalid_argument, {"\"wide\"", "f64"}}, [&] {
      LocalSteps(world, Tensors{tensor("wide", wide)}, {.codec = "int8"}).rounds();
    }));
    EXPECT_TRUE(throws({ErrorCode::invalid_argument, {"one_shot"}}, [&] {
      Aggregator(world, Tensors{tensor("g", g)},
                 {.exchange = AggregatorOptions::Exchange::all_gather, .codec = kRandom})
          .staleness();
    }));
  });
}

TEST(Codecs, LocalSgdSendsLaterWhatWasDropped) {
  on_ranks(3, [](Communicator& world) {
    Floats y(1001), moved(1001);
    LocalSteps sync(world, Tensors{tensor("y", y)}, {.part_bytes = 2000, .codec = kSparse});
    for (int step = 0; step < 8; ++step) {
      for (std::size_t i = 0; i < y.size(); ++i) {
        y[i] += noise(world.rank(), step, i);
        moved[i] += noise(world.rank(), step, i);
      }
      sync.step(0);
    }
    const Floats kept = array_named(sync, "own/residual/y");  // Of x - y.
    EXPECT_GT(std::ranges::max(kept), 0.1);
    for (std::size_t i = 0; i < y.size(); ++i) moved[i] += kept[i];
    EXPECT_TRUE(near(y, summed(world, moved, Op::average), 1e-4));
    EXPECT_TRUE(same_everywhere(world, y));
  });
}

TEST(Codecs, ScaffoldKeepsItsInvariantAndFindsTheOptimum) {
  on_ranks(3, [](Communicator& world) {
    for (const char* codec : {"int8:links=all", kRandom, "topk:ratio=0.5,links=all"}) {
      for (const int steps : {4, 3 + world.rank()}) {
        Floats y(200);
        LocalOptions options = scaffold(steps);
        options.codec = codec;
        LocalSteps sync(world, Tensors{tensor("y", y)}, options);
        while (sync.rounds() < 60) {
          if (train_step(sync, y, world.rank(), 0) && sync.rounds() % 20 == 2) {
            EXPECT_TRUE(controls_are_centred(world, sync)) << codec;
          }
        }
        EXPECT_TRUE(near(y, optimum(200, 3), 1e-3)) << codec;
        EXPECT_TRUE(same_everywhere(world, y));
      }
    }
  });
}

TEST(Codecs, ScaffoldSendsNoMoreThanLocalSgdAndInt8AQuarter) {
  on_ranks(2, [](Communicator& world) {
    const auto bytes = [&](LocalOptions options, const char* codec) {
      Floats y(20000);
      options.codec = codec;
      LocalSteps sync(world, Tensors{tensor("y", y)}, options);
      const std::uint64_t before = sync.statistics().bytes_sent;
      train_step(sync, y, world.rank(), 0);
      return static_cast<double>(sync.statistics().bytes_sent - before);
    };
    const double dense = bytes(local_sgd(1), "");
    EXPECT_NEAR(dense, 80000, 200);
    EXPECT_EQ(bytes(scaffold(1), ""), dense);
    EXPECT_NEAR(dense / bytes(scaffold(1), "int8:links=all"), 3.85, 0.1);
  });
}

}  // namespace
}  // namespace ringlet::test
