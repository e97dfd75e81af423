#include <csignal>

#include "tests/aggregation/support.hpp"

namespace ringlet::test {
namespace {

class Recovery : public LinkTest {};
OVER_BOTH_LINKS(Recovery);

TEST_P(Recovery, AFailedRoundChangesNothingAndIsRepeatedWithAllSurvivorsWork) {
  const Latch begun(3);
  Job job(ranks(3), [&](int rank) {
    Communicator world = init();
    Floats y(300);
    LocalOptions options = diloco(2);
    options.codec = "int8:links=all";
    LocalSteps sync(world, Tensors{tensor("y", y)}, options);
    for (int step = 0; step < 3; ++step) train_step(sync, y, rank, step);
    begun.arrive_and_wait();
    if (rank == 0) std::raise(SIGKILL);

    const Floats x = array_named(sync, "shared/model/y");
    const Floats m = array_named(sync, "shared/momentum/y");
    const Floats residual = array_named(sync, "own/residual/y");
    y[5] += static_cast<float>(rank);
    const Floats work = y;
    EXPECT_TRUE(throws({ErrorCode::peer_lost, {}, {0}}, [&] { sync.step(0); }));
    EXPECT_EQ(sync.state(), State::failed);
    EXPECT_TRUE(throws({ErrorCode::peer_lost}, [&] { sync.step(0); }));
    EXPECT_EQ(y, work);
    EXPECT_EQ(array_named(sync, "shared/model/y"), x);
    EXPECT_EQ(array_named(sync, "own/residual/y"), residual);

    world = world.shrink();
    sync.join(world);
    EXPECT_EQ(sync.rounds(), 2);
    Floats expected = summed(world, work, Op::average);
    for (std::size_t i = 0; i < y.size(); ++i)
      expected[i] = x[i] - 0.7F * (1.9F * (x[i] - expected[i]) + 0.81F * m[i]);
    EXPECT_TRUE(near(y, expected, 0.02));
    EXPECT_TRUE(same_everywhere(world, y));
  });
  job.finish({0});
}

TEST_P(Recovery, ARankThatDiesBetweenPartsCountsInThoseThatWereAgreed) {
  for (const int overlap : {0, 1}) {
    Job job(ranks(3), [&](int rank) {
      Communicator world = init();
      Floats y(400);
      LocalSteps sync(world, Tensors{tensor("y", y)},
                      {.overlap = overlap, .blend = 1, .part_bytes = 8});
      const Floats work(400, std::array<float, 3>{0, 2, 10}[rank]);
      std::ranges::copy(work, y.begin());
      if (rank == 2) {
        std::thread([&] {
          while (sync.state() != State::aggregating) std::this_thread::yield();
          sleep_for(3ms);
          std::raise(SIGKILL);
        }).detach();
      }
      try {
        sync.step(0);
        sync.synchronise();
        if (rank == 2) sleep_for(1min);
      } catch (const Error& error) {
        EXPECT_TRUE(matches({ErrorCode::peer_lost, {}, {2}}, error));
        EXPECT_TRUE(sync.rounds() > 0 || y == work);
      }
      world = world.shrink();
      sync.join(world);
      sync.synchronise();
      EXPECT_TRUE(std::ranges::is_sorted(y, std::greater()));
      EXPECT_EQ(std::ranges::count(y, 4) + std::ranges::count(y, 1), 400);
      EXPECT_TRUE(same_everywhere(world, y));
    });
    job.finish({2});
  }
}

// The fourth rank stands aside until it is needed, and then comes in as rank 0.
TEST_P(Recovery, AReplacementGetsTheStateInMidRoundAndScaffoldStaysCentred) {
  const Latch begun(4);
  Job job(ranks(4), [&](int rank) {
    Communicator all = init();
    Communicator world = all.split(rank < 3 ? 0 : -1);
    Communicator grown = all.split(rank != 2 ? 0 : -1, (rank + 1) % 4);
    Floats y(50);
    LocalOptions options = scaffold(4);
    options.outer_momentum = 0.1;
    std::optional<LocalSteps> sync;
    if (rank < 3) sync.emplace(world, Tensors{tensor("y", y)}, options);
    for (int step = 0; rank < 3 && step < 11; ++step) train_step(*sync, y, rank, 0);
    begun.arrive_and_wait();
    if (rank == 2) std::raise(SIGKILL);
    if (rank < 2) {
      EXPECT_TRUE(throws({ErrorCode::peer_lost}, [&] { train_step(*sync, y, rank, 0); }));
      world = world.shrink();
      sync->join(world);
      EXPECT_TRUE(controls_are_centred(world, *sync));
      train_step(*sync, y, rank, 0);
      const Floats work = y;
      sync->join(grown);
      EXPECT_EQ(y, work);
    } else {
      sync.emplace(grown, Tensors{tensor("y", y)}, options);
      EXPECT_EQ(y, array_named(*sync, "shared/model/y"));
    }
    EXPECT_EQ(sync->rounds(), 3);
    EXPECT_TRUE(controls_are_centred(grown, *sync));
    for (int step = 1; step < 160; ++step)
      EXPECT_EQ(train_step(*sync, y, std::min(rank, 2), 0), step % 4 == 3);
    EXPECT_TRUE(near(y, optimum(50, 3), 1e-4));
    EXPECT_TRUE(same_everywhere(grown, y));
  });
  job.finish({2});
}

// The second death tends to fall in the recovery from the first.
TEST_P(Recovery, SurvivorsKeepOneModelWheneverRanksDie) {
  for (std::size_t seed = 0; seed < knob("TEST_SEEDS", 3); ++seed) {
    const std::vector<int> victims = {static_cast<int>(seed % 5), static_cast<int>((seed + 2) % 5)};
    const Latch begun(5), bereaved;
    Job job(ranks(5), [&](int rank) {
      Communicator world = init();
      Floats y(64);
      LocalOptions options = scaffold(2);
      if (seed % 2 == 1) options = {.local_steps = 4, .fragments = 2, .overlap = 1};
      options.part_bytes = 64;
      options.codec = "int8:links=all";
      LocalSteps sync(world, Tensors{tensor("y", y)}, options);
      begun.arrive_and_wait();
      if (std::ranges::count(victims, rank) != 0) {
        std::thread([&] {
          while (rank == victims[1] && !bereaved.is_open()) sleep_for(50us);
          sleep_for(seed * 7919 % 3000 * 1us);
          std::raise(SIGKILL);
        }).detach();
      }

      while (world.size() > 3 || sync.state() == State::failed) {
        try {
          train_step(sync, y, rank, 0);
        } catch (const Error& error) {
          ASSERT_TRUE(matches({ErrorCode::peer_lost}, error));
          bereaved.arrive();
          world = world.shrink();
          throws({ErrorCode::peer_lost}, [&] { sync.join(world); });
        }
      }
      sync.synchronise();
      EXPECT_TRUE(same_everywhere(world, y));
      EXPECT_TRUE(seed % 2 == 1 || controls_are_centred(world, sync));
    });
    job.finish(victims);
  }
}

TEST_P(Recovery, ARankThatWasGivenUpChangesNothingWhenItWakes) {
  const Latch stopped, recovered(2);
  Job job(ranks(3, {{"RINGLET_PEER_TIMEOUT", "1s"}}), [&](int rank) {
    Communicator world = init();
    Floats y(4);
    LocalSteps sync(world, Tensors{tensor("y", y)}, {});
    y[0] = static_cast<float>(rank);
    if (rank == 2) {
      stopped.arrive();
      std::raise(SIGSTOP);
      EXPECT_TRUE(throws({ErrorCode::outcome_unknown}, [&] { sync.step(0); }));
      EXPECT_EQ(y[0], 2);
      return;
    }
    stopped.wait();
    EXPECT_TRUE(throws({ErrorCode::peer_lost, {}, {2}}, [&] { sync.step(0); }));
    world = world.shrink();
    sync.join(world);
    EXPECT_EQ(y[0], 0.5);
    recovered.arrive();
  });
  recovered.wait();
  job.signal(2, SIGCONT);
  job.finish();
}

TEST(Return, ARankThatMissedRoundsCatchesUp) {
  on_ranks(3, [](Communicator& world) {
    Communicator others = world.split(world.rank() > 0 ? 0 : -1);
    Floats y(20);
    LocalSteps sync(world, Tensors{tensor("y", y)}, diloco(1));
    train_step(sync, y, world.rank(), 0);
    if (others) {
      sync.join(others);
      train_step(sync, y, world.rank(), 1);
    }
    const Floats before = y;
    sync.join(world);
    EXPECT_EQ(y == before, world.rank() > 0);
    EXPECT_EQ(sync.rounds(), 2);
    train_step(sync, y, world.rank(), 2);
    EXPECT_TRUE(same_everywhere(world, y));
  });
}

TEST_P(Recovery, AnAgreedAggregatorKeepsGradientsAndResidualsForTheRepeat) {
  const Latch begun(3);
  Job job(ranks(3), [&](int rank) {
    Communicator world = init();
    Floats a(300), b(300);
    Aggregator aggregator(world, Tensors{tensor("a", a), tensor("b", b)},
                          {.bucket_bytes = 1, .agree = true, .codec = "int8:links=all"});
    const auto round = [&](bool dies) {
      aggregator.submit("a");
      if (dies) {
        sleep_for(50ms);  // The first bucket gets through.
        std::raise(SIGKILL);
      }
      aggregator.submit("b");
      aggregator.wait();
    };
    fill(a, noise, rank, 0);
    round(false);
    const Floats residual = array_named(aggregator, "own/residual/a");
    fill(a, noise, rank, 1);
    const Floats gradient = a;
    begun.arrive_and_wait();
    EXPECT_TRUE(throws({ErrorCode::peer_lost, {}, {1}}, [&] { round(rank == 1); }));
    EXPECT_EQ(a, gradient);
    EXPECT_EQ(array_named(aggregator, "own/residual/a"), residual);
    world = world.shrink();
    aggregator.join(world);
    EXPECT_EQ(array_named(aggregator, "own/residual/a"), residual);
    round(false);
    EXPECT_TRUE(near(a, summed(world, gradient, Op::average), 0.02));
  });
  job.finish({1});
}

}  // namespace
}  // namespace ringlet::test
