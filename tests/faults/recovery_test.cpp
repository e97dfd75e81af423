// Agree and shrink among real processes.
#include <ringlet/ringlet.h>

#include <csignal>

#include "tests/faults/checked_run.hpp"
#include "tests/faults/footprint.hpp"
#include "tests/support/hosts.hpp"
#include "tests/support/job.hpp"

namespace ringlet::test {
namespace {

using Ranks = std::vector<int>;

const Environment kOneSecond = {{"RINGLET_PEER_TIMEOUT", "1s"}};

Expected lost(const Ranks& ranks = {}) { return {ErrorCode::peer_lost, {}, ranks}; }

void reduce_until_it_fails(Communicator& world, const Expected& expected) {
  EXPECT_TRUE(throws(expected, [&] {
    while (true) checked_run(world, {.count = 100'000});
  }));
}

Communicator expect_shrinks_to(Communicator& world, const Ranks& survivors) {
  Communicator rest = world.shrink();
  EXPECT_EQ(rest.parent_ranks(), survivors);
  EXPECT_EQ(rest.parent_ranks()[rest.rank()], world.rank());
  EXPECT_TRUE(runs_right(rest, {.count = 100'000}));
  EXPECT_TRUE(rest.agree(true));
  return rest;
}

using Agree = LinkTest;
OVER_BOTH_LINKS(Agree);

TEST_P(Agree, IsTrueExactlyIfAllRanksSaySo) {
  for (const int size : {1, 4}) {
    run_job(ranks(size), [&](int rank) {
      Communicator world = init();
      for (int objector = -2; objector < size + 2; ++objector) {
        const Trial trial(world, {});
        Request earlier = world.start(trial.call());
        EXPECT_EQ(world.agree(rank != objector), objector < 0 || objector >= size);
        EXPECT_TRUE(earlier.wait_for(0s) && trial.is_right());
      }
      world.close();
    });
  }
}

TEST_P(Agree, ByOneRankEndsTheCallThatItSkipped) {
  run_job(ranks(3), [](int rank) {
    Communicator world = init();
    std::uint8_t value = 1;
    const Call lookalike = allreduce(&value, &value, 1, DataType::byte, Op::bit_and);
    if (rank != 1) {
      EXPECT_TRUE(throws({ErrorCode::mismatch, {"called agree"}}, [&] { world.run(lookalike); }));
    }
    EXPECT_FALSE(world.agree(false));
    expect_shrinks_to(world, {0, 1, 2});
  });
}

TEST_P(Agree, CountsOnlyTheVotesOfThoseThatGoOn) {
  Job job(ranks(3), [](int rank) {
    Communicator world = init();
    if (rank == 0) raise(SIGKILL);
    EXPECT_TRUE(world.agree(true));
    EXPECT_FALSE(world.agree(rank == 1));
    EXPECT_TRUE(throws(lost({0}), [&] { world.run(barrier()); }));
    world.agree(true);  // So that neither leaves early.
  });
  job.finish({0});
}

TEST_P(Agree, ThatIsInterruptedLeavesTheOthersToGoOn) {
  struct Interrupt {};
  const Latch joined(3), interrupted;
  run_job(ranks(3), [&](int rank) {
    Communicator world = init({.while_waiting = [&] {
      if (rank == 0 && joined.is_open() && !interrupted.is_open()) throw Interrupt{};
    }});
    joined.arrive_and_wait();
    if (rank == 0) {
      EXPECT_THROW(world.agree(true), Interrupt);
      interrupted.arrive();
      EXPECT_TRUE(throws(kUnknown, [&] { world.agree(true); }));
      return;
    }
    interrupted.wait();
    expect_shrinks_to(world, {1, 2});
  });
}

using Shrink = LinkTest;
OVER_BOTH_LINKS(Shrink);

TEST_P(Shrink, KeepsAllRanksOfAHealthyCommunicatorAndLeavesItWorking) {
  run_job(ranks(3), [](int rank) {
    Communicator world = init();
    expect_shrinks_to(world, {0, 1, 2});
    // One rank may go straight to shrink while the others ask first.
    if (rank != 1) {
      EXPECT_FALSE(world.agree(true));
    }
    expect_shrinks_to(world, {0, 1, 2});
    EXPECT_TRUE(runs_right(world));
    EXPECT_EQ(world.split(0, -rank).parent_ranks(), (Ranks{2, 1, 0}));
  });
}

TEST_P(Shrink, LeavesOutRankZeroAndARankThatDiesMeanwhile) {
  const Latch failed(4), killed;
  Job job(ranks(5), [&](int rank) {
    Communicator world = init();
    if (rank == 0) raise(SIGKILL);
    reduce_until_it_fails(world, lost({0}));
    failed.arrive();
    if (rank == 4) killed.wait();
    expect_shrinks_to(world, {2, 3, 4});
  });
  failed.wait();
  sleep_for(50ms);  // Rank 1 has the other votes by now.
  job.signal(1, SIGKILL);
  sleep_for(100ms);
  killed.arrive();
  job.finish({0, 1});
}

TEST_P(Shrink, GoesOnWithTheOneRankThatWasNotKilled) {
  const Latch joined(6);
  Job job(ranks(6), [&](int rank) {
    Communicator world = init();
    joined.arrive_and_wait();
    if (rank != 4) raise(SIGKILL);
    expect_shrinks_to(world, {4});
  });
  job.finish({0, 1, 2, 3, 5});
}

TEST_P(Shrink, LeavesOutRanksThatCloseOrExitInstead) {
  const Latch shrunk(2);
  run_job(ranks(4), [&](int rank) {
    Communicator world = init();
    world.abort("to begin with");
    if (rank == 3) return;
    if (rank == 0) {
      sleep_for(100ms);
      world.close();
      return shrunk.wait();
    }
    expect_shrinks_to(world, {1, 2});
    shrunk.arrive();
  });
}

TEST_P(Shrink, IsFollowedByAnInitThatTakesInANewProcess) {
  const std::string again = "127.0.0.1:" + std::to_string(free_port());
  Job job(ranks(4, {{"RINGLET_SIZE", "3"}}), [&](int rank) {
    Communicator world;
    if (rank < 3) {
      world = init();
      if (rank == 0) raise(SIGKILL);
      reduce_until_it_fails(world, lost({0}));
      world = expect_shrinks_to(world, {1, 2});
    }
    Communicator whole = init(rank % 3, 3, again);
    EXPECT_TRUE(runs_right(whole, {.count = 100'000}));
    EXPECT_TRUE(!world || runs_right(world));
    EXPECT_TRUE(throws({ErrorCode::invalid_argument}, [&] { init(3, 3, again); }));
    EXPECT_TRUE(throws({ErrorCode::startup, {"'nowhere'"}}, [&] { init(0, 3, "nowhere"); }));
  });
  job.finish({0});
}

using Replacement = LinkTest;
OVER_BOTH_LINKS(Replacement);

// Odd newcomers are killed. Even ones leave in good order.
TEST_P(Replacement, AgainAndAgainLeavesNothingOfTheLostBehind) {
  constexpr int kStayers = 2;
  constexpr int kProcesses = kStayers + 4;
  constexpr std::size_t kCount = 100'000;
  const std::string meeting = "127.0.0.1:" + std::to_string(free_port());
  const auto turn = make_shared_by_processes<std::atomic<int>>();
  const auto join = [&](int rank) {
    Communicator whole = init(rank, kStayers + 1, meeting);
    EXPECT_TRUE(runs_right(whole, {.count = kCount}));
    return whole;
  };
  const auto visit = [&](int process) {
    ASSERT_TRUE(eventually([&] { return *turn == process; }));
    Communicator whole = join(kStayers);
    void* lent = allocate(kCount);
    whole.run(broadcast(lent, lent, kCount, DataType::byte, kStayers));
    whole.agree(true);
    if (process % 2 == 1) raise(SIGKILL);
  };
  Job job(ranks(kProcesses, {{"RINGLET_SIZE", "2"}}), [&](int process) {
    if (process >= kStayers) return visit(process);
    Communicator stayers = init();
    EXPECT_TRUE(runs_right(stayers, {.count = kCount}));
    const std::size_t descriptors = open_descriptors(), segments = mapped_segments();
    std::vector<char> received(kCount);
    for (int newcomer = kStayers; newcomer < kProcesses; ++newcomer) {
      *turn = newcomer;
      Communicator whole = join(process);
      whole.run(broadcast(received.data(), received.data(), kCount, DataType::byte, kStayers));
      whole.agree(true);
      EXPECT_TRUE(throws(lost({kStayers}), [&] { whole.run(barrier()); }));
      expect_shrinks_to(whole, {0, 1});
    }
    eventually([&] { return mapped_segments() <= segments; });
    EXPECT_EQ(mapped_segments(), segments);
    // Clearing up opens files for a moment, so a second reading could be higher again.
    EXPECT_TRUE(eventually([&] { return open_descriptors() <= descriptors; }));
    EXPECT_TRUE(runs_right(stayers));
  });
  job.finish({3, 5});
}

using Death = LinkTest;
OVER_BOTH_LINKS(Death);

TEST_P(Death, IsNamedAlsoToRanksThatWaitForOthers) {
  const Latch joined(4);
  Job job(ranks(4), [&](int rank) {
    Communicator world = init();
    joined.arrive_and_wait();
    if (rank == 3) raise(SIGKILL);
    const Call hopeless = receive(nullptr, 0, DataType::byte, (rank + 1) % 3);
    EXPECT_TRUE(throws(lost({3}), [&] { world.run(hopeless); }));
  });
  job.finish({3});
}

TEST_P(Death, LeavesTheInputIntactAndTheBuffersAlone) {
  constexpr std::size_t kCount = 1 << 20;
  const Latch under_way(3);
  Job job(ranks(3), [&](int rank) {
    Communicator world = init();
    // The input is lent to the neighbours, and the output is unmapped as soon as the call fails.
    auto* input = static_cast<int*>(allocate(kCount * sizeof(int)));
    std::fill_n(input, kCount, rank);
    void* output = map_shared(kCount * sizeof(int));
    const Call sum = allreduce(input, output, kCount, DataType::i32);
    world.run(sum);
    under_way.arrive();
    EXPECT_TRUE(throws(lost({1}), [&] {
      while (true) world.start(sum).wait();
    }));
    mprotect(output, kCount * sizeof(int), PROT_NONE);
    EXPECT_EQ(std::count(input, input + kCount, rank), kCount);
    mprotect(input, kCount * sizeof(int), PROT_NONE);
    expect_shrinks_to(world, {0, 2});
  });
  under_way.wait();
  job.signal(1, SIGKILL);
  job.finish({1});
}

using Silence = LinkTest;
OVER_BOTH_LINKS(Silence);

// The stopped rank holds all of the root's slots, which the survivors then fill with other data.
TEST_P(Silence, CostsARankItsPlaceAndItWakesToNoWrongData) {
  const Latch joined(3), stopped;
  Job job(ranks(3, kOneSecond), [&](int rank) {
    Communicator world = init();
    Communicator pair = rank == 1 ? Communicator() : world.subset(Ranks{0, 2});
    const auto broadcast = [&](std::uint64_t seed) {
      checked_run(pair,
                  {.collective = Collective::broadcast, .count = 250, .root = 1, .seed = seed});
    };
    if (pair) broadcast(0);
    joined.arrive();
    stopped.wait();
    EXPECT_TRUE(throws(lost(), [&] {
      for (std::uint64_t seed = 1; pair; ++seed) broadcast(seed);
      world.run(barrier());
    }));
    if (rank == 0) {
      EXPECT_TRUE(throws(kUnknown, [&] { world.agree(true); }));
      EXPECT_TRUE(throws(kUnknown, [&] { pair.shrink(); }));
    } else {
      expect_shrinks_to(world, {1, 2});
    }
  });
  joined.wait();
  job.signal(0, SIGSTOP);
  stopped.arrive();
  job.finish({0});  // Rank 0 must not take these exits for deaths that let it go on alone.
  job.signal(0, SIGCONT);
  job.finish({1, 2});
}

// A stopped rank wakes in mid-call, after the slot that held its message has been filled again.
TEST(Eviction, VoidsAnEncodedMessage) {
  const Latch calling, stopped;
  Job job({3, kOneSecond}, [&](int rank) {
    Communicator world = init();
    const auto spread = [&](Communicator& over, float value) {
      std::vector<float> values(1000, rank == 2 ? value : 0);
      Call call = broadcast(values.data(), values.data(), 1000, DataType::f32, over.size() - 1);
      call.codec = "bf16:links=all";
      over.run(call);
      EXPECT_EQ(values.back(), value);
    };
    if (rank == 0) {
      calling.arrive();
      EXPECT_TRUE(throws(lost(), [&] { spread(world, 1); }));
      return;
    }
    stopped.wait();
    spread(world, 1);
    Communicator rest = expect_shrinks_to(world, {1, 2});
    for (int round = 0; round < 100; ++round) spread(rest, 2);
  });
  calling.wait();
  sleep_for(100ms);
  job.signal(0, SIGSTOP);
  stopped.arrive();
  job.finish({0});
  job.signal(0, SIGCONT);
  job.finish({1, 2});
}

TEST_P(Silence, OfALivingRankThatNeverVotesEndsAtTheDeadline) {
  const Latch shrunk(2);
  run_job(ranks(3, {{"RINGLET_TIMEOUT", "1s"}}), [&](int rank) {
    Communicator world = init();
    world.abort("to begin with");
    if (rank == 0) {
      shrunk.wait();
      EXPECT_TRUE(throws(kUnknown, [&] { world.shrink(); }));
      return;
    }
    expect_shrinks_to(world, {1, 2});
    shrunk.arrive();
  });
}

TEST_P(Silence, OfTheLowerOfTwoRanksLetsNeitherGoOn) {
  const Latch joined(2), stopped;
  Job job(ranks(2, kOneSecond), [&](int) {
    Communicator world = init();
    joined.arrive();
    stopped.wait();
    EXPECT_TRUE(throws(kUnknown, [&] { world.shrink(); }));
  });
  joined.wait();
  job.signal(0, SIGSTOP);
  stopped.arrive();
  job.finish({0});
  job.signal(0, SIGCONT);
  job.finish({1});
}

void expect_partition(const Ranks& hosts, const Ranks& survivors,
                      const Environment& environment = kOneSecond) {
  const int size = static_cast<int>(hosts.size());
  const Latch under_way(size), judged(size), mended;
  Job job({size, environment, hosts}, [&](int rank) {
    Communicator world = init();
    under_way.arrive();
    reduce_until_it_fails(world, lost());
    Communicator rest;
    if (std::ranges::count(survivors, rank) == 0) {
      EXPECT_TRUE(throws(kUnknown, [&] { world.agree(false); }));
    } else {
      EXPECT_FALSE(world.agree(false));
      rest = expect_shrinks_to(world, survivors);
    }
    judged.arrive();
    mended.wait();
    sleep_for(300ms);
    EXPECT_TRUE(rest ? runs_right(rest) : throws(kUnknown, [&] { world.shrink(); }));
  });
  under_way.wait();
  {
    const Change cut("testnet cut host1", "testnet mend host1");
    judged.wait();
  }
  mended.arrive();
  job.finish();
}

TEST(Partition, IntoHalvesLetsTheOneWithTheLowestRankGoOn) {
  NEEDS_TEST_HOSTS();
  expect_partition({1, 0, 0, 0, 1, 1}, {0, 4, 5});
}

TEST(Partition, LetsTheMajorityGoOnWithoutRankZero) {
  NEEDS_TEST_HOSTS();
  expect_partition({0, 0, 1, 1, 1}, {2, 3, 4});
}

Change limit_tcp_retries(const std::string& host) {
  const auto set_to = [&](const char* retries) {
    return "testnet on " + host + " sh -c 'echo " + retries + " >/proc/sys/net/ipv4/tcp_retries2'";
  };
  return {set_to("2"), set_to("15")};
}

TEST(Partition, ThatTcpGivesUpBeforeThePeerTimeoutIsNoDeath) {
  NEEDS_TEST_HOSTS();
  const Change first = limit_tcp_retries("host0"), second = limit_tcp_retries("host1");
  expect_partition({0, 1}, {0}, {{"RINGLET_PEER_TIMEOUT", "3s"}});
}

// Left to itself, UCX ends idle connections within half a minute, as if their ranks had died.
TEST(LongCut, WithinThePeerTimeoutLosesNoRank) {
  NEEDS_TEST_HOSTS();
  const Latch joined(4), mended, resumed(4);
  Job job({4, {{"RINGLET_PEER_TIMEOUT", "3m"}}, {0, 0, 1, 1}}, [&](int) {
    Communicator world = init();
    joined.arrive();
    mended.wait();
    EXPECT_TRUE(runs_right(world, {.collective = Collective::all_to_all}));
    resumed.arrive();
  });
  joined.wait();
  {
    const Change cut("testnet cut host1", "testnet mend host1");
    sleep_for(35s);
  }
  mended.arrive();
  resumed.wait();  // TCP has backed off by about as long as the cut lasted.
  job.finish();
}

TEST(CInterface, AgreesAndShrinks) {
  const std::string meeting = "127.0.0.1:" + std::to_string(free_port());
  Job job({3}, [&](int rank) {
    ringlet_communicator* world = nullptr;
    ASSERT_EQ(ringlet_init_rendezvous(rank, 3, meeting.c_str(), nullptr, &world), RINGLET_OK);
    if (rank == 1) raise(SIGKILL);
    bool verdict = true;
    EXPECT_EQ(ringlet_agree(world, true, nullptr), RINGLET_ERROR_INVALID_ARGUMENT);
    EXPECT_EQ(ringlet_agree(world, rank == 0, &verdict), RINGLET_OK);
    EXPECT_FALSE(verdict);
    ringlet_communicator* rest = nullptr;
    ASSERT_EQ(ringlet_shrink(world, &rest), RINGLET_OK);
    ringlet_communicator_free(world);
    Ranks parents(2);
    EXPECT_EQ(ringlet_parent_ranks(rest, parents.data()), RINGLET_OK);
    EXPECT_EQ(parents, (Ranks{0, 2}));
    EXPECT_EQ(ringlet_close(rest), RINGLET_OK);
  });
  job.finish({1});
}

}  // namespace
}  // namespace ringlet::test
