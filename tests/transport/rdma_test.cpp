// Ranks that reach each other by RDMA. rdma_test.sh runs these in an emulated machine.
#include <csignal>
#include <fstream>

#include "tests/faults/checked_run.hpp"
#include "tests/support/job.hpp"

namespace ringlet::test {
namespace {

constexpr Case kLarge{.count = 150'000};

JobShape over_rdma(int size, const char* peer_timeout = "30s") {
  return {size,
          {{"RINGLET_SHM", "off"},
           {"RINGLET_INTERFACE", "rxe0:1"},
           {"RINGLET_PEER_TIMEOUT", peer_timeout}}};
}

long counter(const std::string& name) {
  long count = 0;
  std::ifstream("/sys/class/infiniband/rxe0/ports/1/hw_counters/" + name) >> count;
  return count;
}

/// Runs large calls until one fails.
void train(Communicator& world, const Latch& under_way) {
  checked_run(world, kLarge);
  under_way.arrive();
  while (true) checked_run(world, kLarge);
}

TEST(Rdma, CarriesEveryCollectiveAndLetsItsRanksExit) {
  const long before = counter("sent_pkts");
  run_job(over_rdma(3), [](int) {
    Communicator world = init();
    for (const Collective collective : kCollectives) {
      EXPECT_TRUE(runs_right(world, {collective, 10}));
      EXPECT_TRUE(runs_right(world, {collective, 40'000}));
    }
    EXPECT_TRUE(runs_right(world, {.count = 400'000, .type = DataType::bf16, .in_place = true}));
  });
  EXPECT_GT(counter("sent_pkts") - before, 1000);
}

TEST(Rdma, ReadsLongMessagesInsteadOfReceivingTheirFragments) {
  if (std::getenv("UCX_TLS") == nullptr) GTEST_SKIP() << "datagrams cannot read";
  const long before = counter("rdma_recvs");
  run_job(over_rdma(2), [](int) {
    Communicator world = init();
    checked_run(world, {.count = 1'000'000});
    world.close();
  });
  EXPECT_LT(counter("rdma_recvs") - before, 500);  // Its 8 MB would make 1,000 fragments.
}

void expect_to_outlive(int signal, const char* peer_timeout) {
  const Latch under_way(3);
  Job job(over_rdma(3, peer_timeout), [&](int) {
    Communicator world = init();
    EXPECT_TRUE(throws({ErrorCode::peer_lost, {}, {2}}, [&] { train(world, under_way); }));
    world = world.shrink();
    checked_run(world, kLarge);
    world.close();
  });
  under_way.wait();
  job.signal(2, signal);
  job.finish({2});
}

TEST(Rdma, OutlivesARankThatIsKilled) { expect_to_outlive(SIGKILL, "5m"); }
TEST(Rdma, OutlivesARankThatIsStoppedForGood) { expect_to_outlive(SIGSTOP, "5s"); }

// The pause outlasts UCX's own keepalive.
TEST(Rdma, WaitsForARankThatIsPausedWithinThePeerTimeout) {
  const Latch under_way(3), over;
  JobShape shape = over_rdma(3, "5m");
  shape.environment.insert({{"UCX_KEEPALIVE_INTERVAL", "1s"}, {"UCX_UD_TIMEOUT", "2s"}});
  Job job(shape, [&](int) {
    Communicator world = init();
    checked_run(world, kLarge);
    under_way.arrive();
    while (!world.agree(over.is_open())) checked_run(world, kLarge);
    checked_run(world, kLarge);
    world.close();
  });
  under_way.wait();
  job.signal(2, SIGSTOP);
  sleep_for(8s);
  job.signal(2, SIGCONT);
  over.arrive();
  job.finish();
}

}  // namespace
}  // namespace ringlet::test
