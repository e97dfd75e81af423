// Processes that have lost each other, and meet again in a new init.
#include <csignal>

#include "tests/support/job.hpp"

namespace ringlet::test {
namespace {

using Return = LinkTest;
OVER_BOTH_LINKS(Return);

const Environment kImpatient = {{"RINGLET_PEER_TIMEOUT", "500ms"}};

/// Ranks 2 and 3 are stopped until 0 and 1 have gone on. Then all make a new communicator.
struct Absence {
  Communicator live_through(Communicator& world) const {
    const int rank = world.rank();
    ready.arrive();
    if (rank < 2) {
      EXPECT_EQ(world.shrink().parent_ranks(), (std::vector{0, 1}));
      expelled.arrive();
    }
    expelled.wait();
    Communicator again = init(rank, 4, address);
    EXPECT_TRUE(runs_right(again, {.count = 100'000}));
    EXPECT_TRUE(throws({ErrorCode::peer_lost}, [&] { world.run(barrier()); }));
    return again;
  }
  void cause(Job& job) const {
    ready.wait();
    for (const int rank : {2, 3}) job.signal(rank, SIGSTOP);
    expelled.wait();
    for (const int rank : {2, 3}) job.signal(rank, SIGCONT);
  }

  const std::string address = "127.0.0.1:" + std::to_string(free_port());
  const Latch ready{4}, expelled{2};
};

TEST_P(Return, WorksAgainAndAgainAndLeavesOtherCommunicatorsAlone) {
  const std::array<Absence, 2> absences;
  Job job(ranks(4, kImpatient), [&](int rank) {
    Communicator world = init();
    Communicator pair = world.split(rank / 2);
    for (const Absence& absence : absences) world = absence.live_through(world);
    EXPECT_TRUE(works(pair));
    EXPECT_TRUE(world.agree(true));
    world.close();
  });
  for (const Absence& absence : absences) absence.cause(job);
  job.finish();
}

// Without the proofs the survivors have no quorum, and the dead had once expelled them.
TEST_P(Return, LetsALaterDeathBeProven) {
  const Absence absence;
  const Latch back(4);
  Job job(ranks(4, kImpatient), [&](int rank) {
    Communicator first = init();
    Communicator world = absence.live_through(first);
    back.arrive_and_wait();
    if (rank < 2) raise(SIGKILL);
    EXPECT_EQ(world.shrink().parent_ranks(), (std::vector{2, 3}));
  });
  absence.cause(job);
  job.finish({0, 1});
}

}  // namespace
}  // namespace ringlet::test
