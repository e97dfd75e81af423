// Descriptors that run out, and peers that come and go.
#include <sys/resource.h>
#include <sys/wait.h>

#include "tests/faults/footprint.hpp"
#include "tests/support/job.hpp"

namespace ringlet::test {
namespace {

void allow_more_descriptors(std::size_t count) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = open_descriptors() + count;
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

using Descriptors = LinkTest;
OVER_BOTH_LINKS(Descriptors);

TEST_P(Descriptors, AreEitherEnoughOrNamedByInit) {
  for (const std::size_t spare : {5, 8, 12, 20, 28, 40, 48, 64}) {
    SCOPED_TRACE(spare);
    run_job(ranks(4, {{"RINGLET_TIMEOUT", "5s"}}), [spare](int) {
      allow_more_descriptors(spare);
      Communicator world;
      try {
        world = init();
      } catch (const Error& error) {
        EXPECT_LT(spare, 64U);
        EXPECT_TRUE(matches({ErrorCode::startup, {"ulimit -n"}}, error));
        return;
      }
      EXPECT_TRUE(runs_right(world, {.collective = Collective::all_to_all}));
      world.close();
    });
  }
}

// Ranks 0 and 10 are too far apart to have connected at the start.
TEST(SpentDescriptors, FailTheCallWithTheLimitsName) {
  const Latch exhausted, judged(2);
  run_job({20, over_ucx({{"RINGLET_PEER_TIMEOUT", "2s"}})}, [&](int rank) {
    Communicator world = init();
    if (rank != 0 && rank != 10) return judged.wait();
    Communicator pair = world.subset(std::array{0, 10});
    allow_more_descriptors(20);
    while (rank == 10 && dup(STDERR_FILENO) >= 0) {
    }
    rank == 10 ? exhausted.arrive() : exhausted.wait();
    EXPECT_TRUE(throws({ErrorCode::system, {"ulimit -n"}}, [&] { pair.run(barrier()); }));
    judged.arrive_and_wait();
  });
}

using Guests = LinkTest;
OVER_BOTH_LINKS(Guests);

TEST_P(Guests, ThatHaveLeftAreFreed) {
  // Over shared memory, there are more guests than a mailbox has queues.
  const int guests = GetParam() == Link::shm ? 520 : 8;
  const std::string meeting = "127.0.0.1:" + std::to_string(free_port());
  const auto turn = make_shared_by_processes<std::atomic<int>>();
  const auto meet = [&](int rank) {
    Communicator pair = init(rank, 2, meeting);
    pair.run(barrier());
    EXPECT_EQ(pair.host_of(1), GetParam() == Link::shm ? 0 : 1);
    pair.close();
  };
  run_job(ranks(2), [&](int process) {
    std::size_t descriptors = 0, segments = 0;
    for (int guest = 1; guest <= guests && !HasFailure(); ++guest) {
      if (process == 0) {
        *turn = guest;
        meet(0);
        if (guest == 1) descriptors = open_descriptors(), segments = mapped_segments();
      } else if (const pid_t child = fork(); child != 0) {
        int status = -1;
        waitpid(child, &status, 0);
        EXPECT_EQ(status, 0);
      } else {
        while (*turn < guest) std::this_thread::yield();
        return meet(1);
      }
    }
    EXPECT_TRUE(process == 1 || eventually([&] {
                  return open_descriptors() <= descriptors && mapped_segments() <= segments;
                }));
  });
}

}  // namespace
}  // namespace ringlet::test
