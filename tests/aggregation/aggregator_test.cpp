#include <ringlet/metrics.hpp>

#include <unistd.h>

#include "tests/aggregation/support.hpp"

namespace ringlet::test {
namespace {

/// With buckets of 4000 bytes, a and b share one, and c and d have their own.
struct Gradients {
  Floats a = Floats(1), b = Floats(700), c = Floats(1001), d = Floats(400);
  Tensors tensors() { return {tensor("a", a), tensor("b", b), tensor("c", c), tensor("d", d)}; }
  void set(int rank, int step) {
    for (Floats* values : {&a, &b, &c, &d}) fill(*values, whole, rank, step);
  }
  bool hold_total(int size, int step) const {
    return std::ranges::all_of(std::array{&a, &b, &c, &d}, [&](const Floats* values) {
      return *values == total(values->size(), size, step);
    });
  }
};

void submit_all(Aggregator& aggregator, std::string_view order = "abcd") {
  for (const char name : order) aggregator.submit(std::string(1, name));
}

TEST(Aggregator, GivesTheSumWhateverTheOrderAndTheExchange) {
  on_ranks(3, [](Communicator& world) {
    for (int exchange = 0; exchange < 5; ++exchange) {
      Gradients g;
      Tensors tensors = g.tensors();
      std::rotate(tensors.begin(), tensors.begin() + world.rank(), tensors.end());
      Aggregator aggregator(world, tensors,
                            {.op = Op::sum,
                             .mode = exchange % 2 == 0 ? Mode::synchronous : Mode::bulk,
                             .exchange = static_cast<AggregatorOptions::Exchange>(exchange),
                             .bucket_bytes = 4000});
      for (int step = 0; step < 3; ++step) {
        g.set(world.rank(), step);
        submit_all(aggregator, std::array{"abcd", "dcba", "cadb"}[(world.rank() + step) % 3]);
        EXPECT_EQ(aggregator.wait(), 1);
        EXPECT_TRUE(g.hold_total(3, step));
      }
    }
  });
}

TEST(Aggregator, GoesOnFromBeforeARoundThatIsUndone) {
  on_ranks(2, [](Communicator& world) {
    const auto last_result = [&](const std::vector<int>& steps) {
      Gradients g;
      Aggregator aggregator(world, g.tensors(), {.codec = "randomk:ratio=0.2,links=all"});
      for (const int step : steps) {
        g.set(world.rank(), step);
        submit_all(aggregator);
        aggregator.wait();
        for (int twice = 0; step == 7 && twice < 2; ++twice) aggregator.undo();
      }
      return g.c;
    };
    EXPECT_EQ(last_result({1, 7, 2}), last_result({1, 2}));
    EXPECT_NE(last_result({1, 3, 2}), last_result({1, 2}));
  });
}

TEST(Aggregator, RefusesOneArrayUnderTwoNames) {
  on_ranks(2, [](Communicator& world) {
    Floats g(4, 1), other(4, 2);
    const Tensors tied = {tensor("embed", g), tensor("head", g)};
    Aggregator aggregator(world, tied, {.op = Op::sum, .bucket_bytes = 16});
    aggregator.submit("embed");
    EXPECT_TRUE(throws({ErrorCode::invalid_argument, {R"("embed" and "head" are one array)"}},
                       [&] { aggregator.submit("head"); }));
    aggregator.submit(tensor("head", other));
    aggregator.wait();
    EXPECT_EQ(std::pair(g, other), std::pair(Floats(4, 2), Floats(4, 4)));
    EXPECT_TRUE(throws({ErrorCode::invalid_argument, {"are one array"}},
                       [&] { LocalSteps(world, tied, {.local_steps = 2}); }));
  });
}

TEST(Aggregator, EndsItsWaitWhenItsCommunicatorIsAborted) {
  const Latch made(2), ended(2);
  on_ranks(2, [&](Communicator& world) {
    Floats g(4);
    Aggregator aggregator(world, Tensors{tensor("g", g)}, {});
    made.arrive_and_wait();
    if (world.rank() == 1) {
      world.abort("it has no data");
    } else {
      aggregator.submit("g");
      EXPECT_TRUE(
          throws({ErrorCode::aborted, {"it has no data"}, {1}}, [&] { aggregator.wait(); }));
    }
    ended.arrive_and_wait();
  });
}

TEST(Aggregator, SendsTheBytesOfTheExchangeThatIsForced) {
  on_ranks(4, [](Communicator& world) {
    Floats g(40000);
    const auto bytes_of = [&](std::string_view algorithm) {
      Call call = allreduce(g.data(), g.data(), g.size(), DataType::f32);
      call.algorithm = algorithm;
      const std::uint64_t before = world.traffic().sent;
      world.run(call);
      return static_cast<double>(world.traffic().sent - before);
    };
    using Exchange = AggregatorOptions::Exchange;
    for (const auto& [exchange, algorithm] : {std::pair{Exchange::ring, "ring"},
                                              {Exchange::all_gather, "one_shot"},
                                              {Exchange::all_to_all, "direct"},
                                              {Exchange::reduce_broadcast, "tree"}}) {
      Aggregator aggregator(world, Tensors{tensor("g", g)}, {.exchange = exchange});
      const std::uint64_t before = aggregator.statistics().bytes_sent;
      aggregator.submit("g");
      aggregator.wait();
      EXPECT_NEAR(aggregator.statistics().bytes_sent - before, bytes_of(algorithm), 200)
          << algorithm;
    }
  });
}

TEST(Aggregator, HandsOverAFullBucketWhileTheOthersFill) {
  const std::string job = "buckets" + std::to_string(getpid());
  on_ranks(2, [&](Communicator& world) {
    metrics::set_job(job);
    Gradients g;
    Aggregator aggregator(world, g.tensors(), {.op = Op::sum, .bucket_bytes = 4000, .name = "t"});
    const auto fills = [&] {
      std::string text;
      for (const Bucket& bucket : aggregator.buckets())
        text += "epf"[static_cast<int>(bucket.fill)];
      return text;
    };
    EXPECT_EQ(aggregator.buckets()[0].tensors, (std::vector<std::string>{"a", "b"}));
    EXPECT_EQ(aggregator.buckets()[0].bytes, 2804);
    EXPECT_EQ(aggregator.state(), State::idle);
    g.set(world.rank(), 0);
    aggregator.submit("a");
    EXPECT_EQ(fills(), "pee");
    EXPECT_EQ(aggregator.state(), State::collecting);
    EXPECT_TRUE(throws({ErrorCode::invalid_argument, {"\"b\"", "not been submitted"}},
                       [&] { aggregator.wait_for("a"); }));
    aggregator.submit("b");
    aggregator.wait_for("b");
    EXPECT_EQ(fills(), "fee");
    EXPECT_EQ(g.b, total(700, 2, 0));
    submit_all(aggregator, "dc");
    EXPECT_EQ(aggregator.state(), State::aggregating);
    aggregator.wait_for("c");
    EXPECT_EQ(aggregator.state(), State::broadcasting);
    aggregator.wait();
    EXPECT_TRUE(g.hold_total(2, 0));
    EXPECT_EQ(fills(), "eee");

    const Statistics statistics = aggregator.statistics();
    EXPECT_EQ(statistics.rounds, 1);
    EXPECT_EQ(statistics.gradients, 4);
    EXPECT_GT(statistics.mean_seconds, 0);
    for (const std::uint64_t bytes : {statistics.bytes_sent, statistics.bytes_received}) {
      EXPECT_GE(bytes, 2102 * sizeof(float));
      EXPECT_LT(bytes, 2102 * sizeof(float) + 500);
    }
    world.run(barrier());
    const std::string text = metrics::text();
    const std::string labels = "{ringlet_job=\"" + job + R"(",name="t")";
    for (const std::string& line : {"sync_gradients_total" + labels + "} 8\n",
                                    "sync_state" + labels + ",state=\"idle\"} 2\n"})
      EXPECT_NE(text.find(line), text.npos) << line;
    world.run(barrier());
  });
}

TEST(Aggregator, NamesTheTensorOfAMistake) {
  on_ranks(3, [](Communicator& world) {
    Gradients g;
    Tensors tensors = g.tensors();
    const auto make = [&] { const Aggregator unused(world, tensors); };
    if (world.rank() == 2) tensors[2].shape = {7, 143};
    EXPECT_TRUE(throws({ErrorCode::mismatch, {"\"c\"", "[1001]", "[7, 143]"}, {2}}, make));
    tensors = g.tensors();
    if (world.rank() == 1) tensors.pop_back();
    EXPECT_TRUE(throws({ErrorCode::mismatch, {"\"d\"", "missing"}, {1}}, make));
    tensors[0].name = "b";
    EXPECT_TRUE(throws({ErrorCode::invalid_argument, {"two", "\"b\""}}, make));
    tensors[0] = {"count", nullptr, DataType::i32};
    EXPECT_TRUE(throws({ErrorCode::invalid_argument, {"\"count\"", "i32"}}, make));

    Aggregator aggregator(world, g.tensors(), {.op = Op::sum});
    g.set(world.rank(), 0);
    aggregator.submit("c");
    const auto refuses = [](const std::string& words, const std::function<void()>& call) {
      return throws({ErrorCode::invalid_argument, {words}}, call);
    };
    EXPECT_TRUE(refuses("\"c\" was submitted twice", [&] { aggregator.submit("c"); }));
    EXPECT_TRUE(refuses("\"e\"", [&] { aggregator.submit("e"); }));
    EXPECT_TRUE(refuses("\"a\" is f32 [1]", [&] { aggregator.submit(tensor("a", g.b)); }));
    EXPECT_TRUE(refuses("\"a\" has not", [&] { aggregator.wait(); }));
    EXPECT_TRUE(refuses("between rounds", [&] { aggregator.set_weight(2); }));
    EXPECT_TRUE(refuses("between rounds", [&] { aggregator.arrays(); }));
    submit_all(aggregator, "abd");
    aggregator.wait();
    EXPECT_TRUE(g.hold_total(3, 0));
  });
}

TEST(Aggregator, WeighsTheRanksAndIgnoresOneWithNoData) {
  on_ranks(3, [](Communicator& world) {
    Floats g(50);
    Aggregator aggregator(world, Tensors{tensor("g", g)});
    aggregator.set_weight(std::array{1, 3, 0}[world.rank()]);
    for (int step = 0; step < 2; ++step) {
      fill(g, whole, world.rank(), step);
      if (world.rank() == 2) g[3] = NAN;
      if (world.rank() != 2 || step == 0) aggregator.submit("g");
      aggregator.wait();
      for (std::size_t i = 0; i < g.size(); ++i)
        EXPECT_EQ(g[i], (whole(0, step, i) + 3 * whole(1, step, i)) / 4);
    }
  });
}

TEST(Aggregator, RefusesABadWeightOnAllRanksAndGoesOn) {
  on_ranks(3, [](Communicator& world) {
    Gradients g;
    Aggregator aggregator(world, g.tensors(), {.bucket_bytes = 4000});
    for (const double weight : {-1.0, double{NAN}, double{INFINITY}, 1e-300, 0.0}) {
      aggregator.set_weight(world.rank() == 1 || weight == 0 ? weight : 1);
      submit_all(aggregator, world.rank() == 0 ? "ab" : "abcd");
      EXPECT_TRUE(throws({ErrorCode::invalid_argument, {weight == 0 ? "no rank" : "rank 1"}}, [&] {
        world.rank() == 0 ? aggregator.wait_for("a") : void(aggregator.wait());
      }));
    }
    aggregator.set_weight(1);
    g.a[0] = static_cast<float>(world.rank());
    submit_all(aggregator);
    aggregator.wait();
    EXPECT_EQ(g.a[0], 1);
  });
}

TEST(Aggregator, TakesAnyStridesAndFloatsAndLeavesTheGaps) {
  on_ranks(2, [](Communicator& world) {
    const int rank = world.rank();
    Floats matrix(12);
    fill(matrix, whole, rank, 1);
    Floats expected = matrix;
    for (const int i : {1, 4, 7, 10}) expected[i] = total(12, 2, 1)[i] / 2;
    // Rank 1 stores its matrix transposed, and in reverse order.
    Doubles square = rank == 0 ? Doubles{1, 2, 3, 4} : Doubles{40, 20, 30, 10};
    std::vector<std::uint16_t> halves(5000, 0x7b53);  // 60000. The sum of two overflows an f16.
    Aggregator aggregator(world, Tensors{{"a", &matrix[1], DataType::f32, {4}, {12}},
                                         {"b",
                                          &square[rank == 0 ? 0 : 3],
                                          DataType::f64,
                                          {2, 2},
                                          rank == 0 ? std::vector<std::ptrdiff_t>{}
                                                    : std::vector<std::ptrdiff_t>{-8, -16}},
                                         {"c", halves.data(), DataType::f16, {halves.size()}},
                                         {"d", nullptr, DataType::f32, {3, 0}}});
    submit_all(aggregator);
    aggregator.wait();
    EXPECT_EQ(matrix, expected);
    EXPECT_EQ(square, (rank == 0 ? Doubles{5.5, 11, 16.5, 22} : Doubles{22, 11, 16.5, 5.5}));
    EXPECT_EQ(std::ranges::count(halves, 0x7b53), 5000);
  });
}

TEST(Aggregator, BulkChangesNothingBeforeTheWait) {
  on_ranks(2, [](Communicator& world) {
    Floats g(9, 1);
    Aggregator aggregator(world, Tensors{tensor("g", g)}, {.op = Op::sum, .mode = Mode::bulk});
    aggregator.submit("g");
    world.run(barrier());
    EXPECT_TRUE(throws({ErrorCode::invalid_argument}, [&] { aggregator.wait_for("g"); }));
    EXPECT_EQ(g, Floats(9, 1));
    aggregator.wait();
    EXPECT_EQ(g, Floats(9, 2));
  });
}

TEST(Aggregator, RunsAheadOfASlowRankByTheStalenessAndAppliesAllOnce) {
  const Latch ahead;
  on_ranks(2, [&](Communicator& world) {
    Gradients g;
    Aggregator aggregator(
        world, g.tensors(),
        {.op = Op::sum, .mode = Mode::asynchronous, .staleness = 2, .bucket_bytes = 4000});
    if (world.rank() == 1) ahead.wait();
    for (int step = 0; step < 6; ++step) {
      if (step == 2 && world.rank() == 0) ahead.arrive();
      if (step == 4) aggregator.rebuild();
      g.set(world.rank(), step);
      submit_all(aggregator, "dcba");
      EXPECT_EQ(aggregator.wait(), step < 2 ? 0 : 1);
      EXPECT_TRUE(step < 2 ? g.hold_total(0, 0) : g.hold_total(2, step - 2));
    }
    EXPECT_EQ(aggregator.drain(), 2);
    for (std::size_t i = 0; i < g.c.size(); ++i)
      ASSERT_EQ(g.c[i], total(13, 2, 4)[i % 13] + total(13, 2, 5)[i % 13]);
    EXPECT_EQ(aggregator.drain(), 0);
  });
}

TEST(Aggregator, AdaptsItsStalenessToTheWaitingAlikeOnAllRanks) {
  on_ranks(2, [](Communicator& world) {
    Floats g(1);
    Aggregator aggregator(world, Tensors{tensor("g", g)},
                          {.op = Op::sum, .mode = Mode::adaptive, .staleness = 2});
    Floats bounds;
    int rounds = 0;
    double applied = 0;
    const auto step = [&] {
      g[0] = static_cast<float>(bounds.size());
      aggregator.submit("g");
      rounds += aggregator.wait();
      applied += g[0];
      bounds.push_back(static_cast<float>(aggregator.staleness()));
    };
    EXPECT_EQ(aggregator.staleness(), 0);
    for (; aggregator.staleness() < 2; step()) sleep_for(world.rank() * 3ms);
    for (; aggregator.staleness() == 2; step()) {
      world.run(barrier());  // The ranks wait here instead, where it does not count.
      sleep_for(2ms);
    }
    rounds += aggregator.drain();
    EXPECT_EQ(rounds, std::ssize(bounds));
    EXPECT_EQ(applied + g[0], rounds * (rounds - 1));
    EXPECT_TRUE(same_everywhere(world, bounds));
  });
}

TEST(Balancer, SharesByTheSpeedsAndKeepsTheWholeBatchGradient) {
  on_ranks(2, [](Communicator& world) {
    using Policy = Balancer::Policy;
    const int rank = world.rank();
    Doubles g(1);
    Aggregator aggregator(world, Tensors{tensor("g", g)});
    // Rank 0's share at each step. Rank 1 is three times slower in the first step only.
    for (const auto& [policy, counts] :
         std::map<Policy, std::array<std::size_t, 3>>{{Policy::fixed, {51, 51, 51}},
                                                      {Policy::dynamic, {51, 76, 51}},
                                                      {Policy::adaptive, {51, 76, 73}}}) {
      Balancer balancer(world, 102, policy);
      for (int step = 0; step < 3; ++step) {
        const Balancer::Share share = balancer.share();
        EXPECT_EQ(rank == 0 ? share.count : share.first, counts[step]);
        g[0] = 0;
        for (std::size_t i = share.first; i < share.first + share.count; ++i)
          g[0] += static_cast<double>(i * i) / static_cast<double>(share.count);
        aggregator.set_weight(static_cast<double>(share.count));
        aggregator.submit("g");
        aggregator.wait();
        EXPECT_NEAR(g[0], 101.0 * 203 / 6, 1e-9);
        balancer.update(static_cast<double>(share.count) * (rank == 1 && step == 0 ? 3 : 1));
      }
    }
    Balancer lopsided(world, 10);
    lopsided.update(rank == 0 ? 1e6 : 1e-6);
    EXPECT_EQ(lopsided.share().count, rank == 0 ? 1 : 9);
    EXPECT_EQ(Balancer(world, 1).share().count, rank == 0 ? 1 : 0);
    EXPECT_TRUE(throws({ErrorCode::invalid_argument}, [&] { lopsided.update(NAN); }));
    EXPECT_TRUE(
        throws({ErrorCode::mismatch, {"batch"}}, [&] { Balancer(world, 8 + rank).share(); }));
  });
}

}  // namespace
}  // namespace ringlet::test
