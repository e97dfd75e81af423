// Processes that have lost each other, and meet again in a new init.
#include <csignal>
#include <fstream>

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
    Communicator again = init((rank + shift) % 4, 4, address);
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

  const int shift = 0;  ///< Of the ranks in the new communicator.
  const std::string address = "127.0.0.1:" + std::to_string(free_port());
  const Latch ready{4}, expelled{2};
};

TEST_P(Return, WorksAgainAndAgainAndLeavesOtherCommunicatorsAlone) {
  const std::array<Absence, 2> absences{};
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

// Each pair has expelled the other, before the new init or during it. The pair with the lowest rank
// then dies, so the other pair has a quorum only if it can prove those deaths.
TEST_P(Return, LetsALaterDeathBeProven) {
  for (const int shift : {0, 2}) {
    const Absence absence{shift};
    const Latch back(4);
    Job job(ranks(4, kImpatient), [&](int) {
      Communicator first = init();
      Communicator world = absence.live_through(first);
      back.arrive_and_wait();
      if (world.rank() < 2) raise(SIGKILL);
      EXPECT_EQ(world.shrink().parent_ranks(), (std::vector{2, 3}));
    });
    absence.cause(job);
    job.finish({shift, shift + 1});
  }
}

TEST_P(Return, WorksIfTheRankIsExpelledWhileTheOtherWaitsInInit) {
  const Latch joined(2), is_stopped, expelled;
  const ScratchDirectory folder;
  const Store store{[&](const std::string& key, const std::string& value) {
                      const auto file = folder / std::to_string(std::hash<std::string>()(key));
                      std::ofstream(file.string() + ".part") << value;
                      std::filesystem::rename(file.string() + ".part", file);
                    },
                    [&](const std::string& key) {
                      const auto file = folder / std::to_string(std::hash<std::string>()(key));
                      while (!exists(file)) sleep_for(1ms);
                      return (std::ostringstream() << std::ifstream(file).rdbuf()).str();
                    }};
  Job job(ranks(2, kImpatient), [&](int rank) {
    Communicator first = init();
    joined.arrive();
    is_stopped.wait();
    if (rank == 0) first.start(barrier(), [&](const Error*) { expelled.arrive(); }).detach();
    Communicator again = init(rank, 2, store);
    EXPECT_TRUE(works(again));
  });
  joined.wait();
  job.signal(1, SIGSTOP);
  is_stopped.arrive();
  expelled.wait();
  job.signal(1, SIGCONT);
  job.finish();
}

}  // namespace
}  // namespace ringlet::test
