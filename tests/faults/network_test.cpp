// Connections that are reset or cut between ranks that live.
#include <csignal>

#include "tests/faults/checked_run.hpp"
#include "tests/support/firewall.hpp"
#include "tests/support/job.hpp"

namespace ringlet::test {
namespace {

const std::vector<int> kTwoAndTwo = {0, 0, 1, 1};

/// Runs checked steps during a disturbance and after it, and expects none to fail.
void expect_to_ride_out(const char* peer_timeout, const std::function<void()>& disturb) {
  const Latch under_way(4), over;
  Job job({4, {{"RINGLET_PEER_TIMEOUT", peer_timeout}}, kTwoAndTwo}, [&](int) {
    Communicator world = init();
    under_way.arrive();
    for (std::uint64_t step = 0; !world.agree(over.is_open()); ++step) {
      checked_run(world, {.count = step % 2 == 0 ? 5U : 300'000U, .seed = step});
      checked_run(world, {.collective = Collective::all_to_all, .seed = step});
    }
    EXPECT_TRUE(works(world));
    world.close();
  });
  under_way.wait();
  disturb();
  over.arrive();
  job.finish();
}

TEST(Resets, AreMendedInMidCall) {
  NEEDS_TEST_HOSTS();
  expect_to_ride_out("3s", [] {
    for (int turn = 0; turn < 6; ++turn) {
      sleep_for(150ms);
      if (!reset_connections(turn % 2, 1 - turn % 2) && turn == 0)
        GTEST_SKIP() << "ss cannot reset here";
    }
  });
}

// Run it on hosts that are far apart. It resets and adds connections while many passes are under
// way.
TEST(LongLink, TakesMoreConnectionsAndKeepsItsResults) {
  NEEDS_TEST_HOSTS();
  const Latch warm(3), over;
  const auto connections = [] {
    const std::unique_ptr<FILE, int (*)(FILE*)> list(popen("ss -Ht state established | wc -l", "r"),
                                                     pclose);
    int count = 0;
    return std::fscanf(list.get(), "%d", &count) == 1 ? count : 0;
  };
  Job job({3, {}, {0, 1, 1}}, [&](int rank) {
    Communicator world = init();
    const int before = connections();
    const Trial large(world, {.count = 4'000'000});
    for (int turn = 0; !world.agree(rank != 0 || connections() > before); ++turn) {
      ASSERT_LT(turn, 30);
      world.run(large.call());
    }
    warm.arrive();
    do {
      for (const Collective collective :
           {Collective::allreduce, Collective::broadcast, Collective::all_to_all_v})
        checked_run(world, {collective, 1'000'000, DataType::bf16});
    } while (!world.agree(over.is_open()));
    world.close();
  });
  warm.wait();
  for (int turn = 0; turn < 3; ++turn) {
    sleep_for(400ms);
    reset_connections(0, 1);
  }
  over.arrive();
  job.finish();
}

// Run it on hosts that are far apart, where a round trip costs as much as megabytes.
TEST(LongLink, GetsAnAlgorithmWithFewerRounds) {
  NEEDS_TEST_HOSTS();
  const auto choice = make_shared_by_processes<std::array<char, 64>>();
  const auto choose = [&](std::vector<int> hosts) {
    run_job({4, over_ucx({{"RINGLET_INTERFACE", ""}}), std::move(hosts)}, [&](int rank) {
      Communicator world = init();
      const Trial trial(world, {.count = 50'000});
      if (rank == 0) world.algorithm_for(trial.call()).copy((*choice = {}).data(), 63);
      checked_run(world, {.count = 50'000});
    });
    return std::string(choice->data());
  };
  EXPECT_NE(choose({0, 0, 0, 0}), "one_shot");
  EXPECT_EQ(choose({0, 1, 0, 1}), "one_shot");
}

TEST(ShortCut, LosesNoRankThoughTcpWouldBackOffBeyondThePeerTimeout) {
  NEEDS_TEST_HOSTS();
  expect_to_ride_out("4s", [] {
    const Change cut("testnet cut host1", "testnet mend host1");
    sleep_for(3500ms);
  });
}

// The impatient side expels the other, goes on, and ends. Its kernel forgets the connections.
TEST(UnequalTimeouts, GiveNoSecondJobWhenTheFirstHasEnded) {
  NEEDS_TEST_HOSTS();
  const Change forgetful("echo 1 >/proc/sys/net/ipv4/tcp_orphan_retries",
                         "echo 0 >/proc/sys/net/ipv4/tcp_orphan_retries");
  const Latch joined(4), is_cut, went_on(2);
  Job job({4, {}, kTwoAndTwo}, [&](int rank) {
    Communicator world = init({.peer_timeout = rank < 2 ? 500ms : 4s});
    joined.arrive();
    is_cut.wait();
    if (rank >= 2) {
      EXPECT_TRUE(throws(kUnknown, [&] { world.shrink(); }));
      return;
    }
    EXPECT_EQ(world.shrink().parent_ranks(), (std::vector{0, 1}));
    went_on.arrive_and_wait();
    if (rank == 0) raise(SIGKILL);
  });
  joined.wait();
  {
    const Change cut("testnet cut host1", "testnet mend host1");
    is_cut.arrive();
    job.finish({0, 2, 3});
    sleep_for(1s);
  }
  job.finish({0, 1});
}

using QuorumOfAll = LinkTest;
OVER_BOTH_LINKS(QuorumOfAll);

TEST_P(QuorumOfAll, CountsTheDeadToo) {
  const Latch joined(5), shrunk(3);
  Job job(ranks(5, {{"RINGLET_QUORUM", "all"}}), [&](int rank) {
    Communicator world = init();
    joined.arrive_and_wait();
    if (rank < 2) raise(SIGKILL);
    world = world.shrink();
    EXPECT_EQ(world.parent_ranks(), (std::vector{2, 3, 4}));
    shrunk.arrive_and_wait();
    if (rank < 4) raise(SIGKILL);
    EXPECT_TRUE(throws(kUnknown, [&] { world.shrink(); }));
  });
  job.finish({0, 1, 2, 3});
}

}  // namespace
}  // namespace ringlet::test
