// Ranks that leave, die or fall silent, and ranks that only seem to.
#include <csignal>

#include "tests/support/hosts.hpp"
#include "tests/support/job.hpp"

namespace ringlet::test {
namespace {

const Environment kImpatient = {{"RINGLET_PEER_TIMEOUT", "2s"}};

Expected loss_of(int rank) {
  return {ErrorCode::peer_lost, {"rank " + std::to_string(rank)}, {rank}};
}

/// Reduces over and over, arriving at the latch once under way. Only an error ends it.
void reduce_forever(const Latch& under_way, std::size_t count) {
  Communicator world = init();
  const Trial trial(world, {.count = count});
  world.run(trial.call());
  under_way.arrive();
  while (trial.is_right()) world.run(trial.call());
  ADD_FAILURE() << trial.is_right().message();
}

/// Signals a rank in the middle of its calls, and expects every other rank to name it.
void expect_named(const JobShape& shape, int victim, int signal, std::size_t count) {
  SCOPED_TRACE(testing::Message() << "victim " << victim << ", count " << count);
  const Latch under_way(shape.size);
  Job job(shape, [&](int) {
    EXPECT_TRUE(throws(loss_of(victim), [&] { reduce_forever(under_way, count); }));
  });
  under_way.wait();
  job.signal(victim, signal);
  job.finish({victim});
}

using LostRank = LinkTest;
OVER_BOTH_LINKS(LostRank);

const Expected kRank2Left{ErrorCode::peer_lost, {"rank 2", "left"}, {2}};

TEST_P(LostRank, ThatExitedIsSaidToHaveLeft) {
  const Latch finished(3);
  run_job(ranks(3), [&](int rank) {
    Communicator world = init();
    EXPECT_TRUE(runs_right(world));
    finished.arrive_and_wait();
    if (rank == 2) return;
    EXPECT_TRUE(throws(kRank2Left, [&] { world.run(barrier()); }));
  });
}

TEST_P(LostRank, ThatLeftDoesNotFailAReceiveFromAnySource) {
  run_job(ranks(3), [&](int rank) {
    Communicator world = init();
    int value = rank;
    if (rank == 0) {
      EXPECT_EQ(world.run(receive(&value, 1, DataType::i32, kAnySource)).source, 1);
    } else if (rank == 1) {
      sleep_for(700ms);
      world.run(send(&value, 1, DataType::i32, 0));
    }
  });
}

TEST_P(LostRank, KeepsNoneOfTheSlotsThatWereSentToIt) {
  const Latch left;
  run_job(ranks(3), [&](int rank) {
    Communicator world = init();
    if (rank == 2) return left.arrive();
    left.wait();
    if (rank == 0) {
      Communicator doomed = world.subset(std::vector{0, 2});
      std::array<char, 1000> data{};
      EXPECT_TRUE(throws({ErrorCode::peer_lost}, [&] {
        while (true)
          doomed.run(broadcast(data.data(), data.data(), data.size(), DataType::byte, 0));
      }));
    }
    Communicator pair = world.subset(std::vector{0, 1});
    EXPECT_TRUE(runs_right(pair, {.count = 100'000}));
  });
}

TEST_P(LostRank, ThatClosedAndLivesOnIsSaidToHaveLeft) {
  const Latch finished(3), judged(2);
  run_job(ranks(3), [&](int rank) {
    Communicator world = init();
    EXPECT_TRUE(runs_right(world));
    if (rank == 2) world.close();
    finished.arrive_and_wait();
    if (rank == 2) return judged.wait();
    EXPECT_TRUE(throws(kRank2Left, [&] { world.run(barrier()); }));
    judged.arrive();
  });
}

TEST_P(LostRank, ThatWasKilledIsNamedByAllSurvivors) {
  for (const int victim : {0, 2}) {
    for (const std::size_t count : {4, 500'000}) expect_named(ranks(4), victim, SIGKILL, count);
  }
}

// Rank 2 wakes to the news of the death, and to rank 1's later news that rank 3 has gone too.
TEST_P(LostRank, ThatWasKilledIsNamedWithoutTheRanksThatLeftBecauseOfIt) {
  const Latch joined(4), stopped, woken;
  Job job(ranks(4), [&](int rank) {
    Communicator world = init();
    EXPECT_TRUE(runs_right(world));
    joined.arrive();
    stopped.wait();
    if (rank == 0) raise(SIGKILL);
    EXPECT_TRUE(throws(loss_of(0), [&] { world.run(barrier()); }));
    if (rank == 1) woken.wait();
  });
  joined.wait();
  job.signal(2, SIGSTOP);
  stopped.arrive();
  job.finish({0, 1, 2});
  sleep_for(200ms);
  job.signal(2, SIGCONT);
  woken.arrive();
  job.finish({0, 3});
}

TEST_P(LostRank, ThatWasKilledBeforeASubgroupsFirstCallIsNamed) {
  const Latch joined(4);
  Job job(ranks(4), [&](int rank) {
    Communicator world = init();
    joined.arrive_and_wait();
    if (rank == 0) return;
    if (rank == 1) raise(SIGKILL);
    const int members[] = {3, 1, 2};
    EXPECT_TRUE(throws(loss_of(1), [&] { world.subset(members).run(barrier()); }));
  });
  job.finish({1});
}

TEST_P(LostRank, ThatWasKilledEndsAReceiveFromIt) {
  const Latch joined(2);
  Job job(ranks(2), [&](int rank) {
    Communicator world = init();
    joined.arrive_and_wait();
    if (rank == 1) raise(SIGKILL);
    EXPECT_TRUE(throws(loss_of(1), [&] { world.run(receive(nullptr, 0, DataType::byte, 1)); }));
  });
  job.finish({1});
}

TEST_P(LostRank, ThatIsStoppedIsNamedAfterThePeerTimeout) {
  expect_named(ranks(4, kImpatient), 1, SIGSTOP, 500'000);
}

TEST(LostRankAcrossHosts, IsNamedWhetherMemberLeaderOrRankZero) {
  NEEDS_TEST_HOSTS();
  for (const int victim : {3, 2, 0}) {
    expect_named({.size = 4, .hosts = {0, 0, 1, 1}}, victim, SIGKILL, 500'000);
  }
}

TEST(LostRankAcrossHosts, BehindACutLinkIsNamedAfterThePeerTimeout) {
  NEEDS_TEST_HOSTS();
  const Latch under_way(3);
  Job job({3, kImpatient, {0, 0, 1}}, [&](int rank) {
    EXPECT_TRUE(throws(rank == 2 ? Expected{ErrorCode::peer_lost} : loss_of(2),
                       [&] { reduce_forever(under_way, 2'000'000); }));
  });
  under_way.wait();
  const Change cut("testnet cut host1", "testnet mend host1");
  job.finish();
}

using SlowRank = LinkTest;
OVER_BOTH_LINKS(SlowRank);

TEST_P(SlowRank, StoppedForHalfThePeerTimeoutRaisesNoAlarm) {
  const Latch joined(3), stopped;
  Job job(ranks(3, kImpatient), [&](int) {
    Communicator world = init();
    joined.arrive();
    stopped.wait();
    EXPECT_TRUE(runs_right(world));
  });
  joined.wait();
  job.signal(1, SIGSTOP);
  stopped.arrive();
  sleep_for(1s);
  job.signal(1, SIGCONT);
  job.finish();
}

TEST_P(SlowRank, ComputingForLongerThanThePeerTimeoutRaisesNoAlarm) {
  run_job(ranks(3, kImpatient), [](int rank) {
    Communicator world = init();
    EXPECT_TRUE(runs_right(world));
    if (rank == 1) sleep_for(3s);
    EXPECT_TRUE(runs_right(world));
  });
}

}  // namespace
}  // namespace ringlet::test
