// `ringlet top` points at the rank that holds a job up.
#include <csignal>

#include "tests/metrics/scrape.hpp"

namespace ringlet::test {
namespace {

/// The first table that holds the piece, or else the last one tried.
std::string table_with(const std::string& piece) {
  std::string table;
  EXPECT_TRUE(eventually([&] {
    table = shell(kRinglet + "top --once --interval 300ms").output;
    return bool(has(table, piece));
  })) << piece
      << " is not in:\n"
      << table;
  return table;
}

int verdicts_in(const std::string& table) {
  return static_cast<int>(std::ranges::count(table, '>'));
}

using Top = MetricsTest;

TEST_F(Top, PointsAtTheRankThatNeverArrivedAndNotAtThoseItHoldsUp) {
  const Job job(workers(4, "a\x1b[2J\xc2\x9b"), [](int rank) {
    Communicator world = init();
    Communicator reversed = world.split(0, -rank);
    reversed.run(barrier());
    if (rank == 0) sleep_for(1h);
    float x[4] = {};
    Call call = allreduce(x, x, 4, DataType::f32);
    call.algorithm = "ring";
    reversed.run(call);
  });
  const std::string table =
      table_with("=> rank 0 has not arrived at allreduce #2 on \"world/split1\"");
  EXPECT_EQ(verdicts_in(table), 1) << table;
  EXPECT_TRUE(has(table, "Job a?[2J?: 4 of 4 ranks"));
  EXPECT_TRUE(has(table, "after barrier #1"));
  EXPECT_TRUE(has(table, "waits for 0"));
}

TEST_F(Top, PointsAtTheStraggler) {
  const Job job({3}, [](int rank) {
    Communicator world = init();
    while (true) {
      if (rank == 1) sleep_for(20ms);
      world.run(barrier());
    }
  });
  EXPECT_EQ(verdicts_in(table_with("=> rank 1 is the straggler")), 1);
}

TEST_F(Top, PointsAtASenderThatNeverSendsOnThisHostOrAnother) {
  for (const int host : {0, 1}) {
    const Job job({.size = 2, .hosts = {0, host}}, [](int rank) {
      Communicator world = init();
      if (rank == 1) sleep_for(1h);
      world.run(receive(nullptr, 0, DataType::byte, 1));
    });
    EXPECT_TRUE(
        has(table_with("=> rank 1 has not arrived at receive on \"world\""), "2 of 2 ranks"));
  }
}

TEST_F(Top, BlamesNobodyInAnIdleJobUntilRanksStopOrDie) {
  const Job job({3}, [](int) {
    const Communicator world = init();
    sleep_for(1h);
  });
  EXPECT_EQ(verdicts_in(table_with("3 of 3 ranks")), 0);
  job.signal(1, SIGSTOP);
  job.signal(2, SIGKILL);
  EXPECT_TRUE(has(table_with("=> rank 1 is stopped"), "=> rank 2 has died"));
  job.signal(0, SIGSTOP);
  table_with("=> rank 0 is stopped");
  EXPECT_TRUE(has(shell(kRinglet + "top --once --interval 0.1 --job other").output, "No ranks"));
  EXPECT_TRUE(has(shell(kRinglet + "top --once --interval 0").output, "100ms or more"));
}

}  // namespace
}  // namespace ringlet::test
