// Threads that share a call's arithmetic.
#include <cmath>
#include <fstream>

#include "tests/support/hooked_codec.hpp"
#include "tests/support/job.hpp"

namespace ringlet::test {
namespace {

constexpr std::size_t kManyTiles = 1'000'000;

int worker_threads() {
  int count = 0;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(thread.path() / "comm") >> name;
    count += name == "ringlet-worker" ? 1 : 0;
  }
  return count;
}

using Workers = LinkTest;
OVER_BOTH_LINKS(Workers);

TEST_P(Workers, EncodeTilesOfOneCallAtTheSameTime) {
  run_job(ranks(2, {{"RINGLET_WORKERS", "1"}}), [](int) {
    const Latch both_encode(2);
    register_hooked_codec([&] { both_encode.arrive_and_wait(); });
    Communicator world = init();
    const Trial trial(world, {.count = kManyTiles});
    world.run(hooked(trial));
    EXPECT_TRUE(trial.is_right());
    EXPECT_EQ(worker_threads(), 1);
  });
}

TEST_P(Workers, ChangeNoBitOfALossySum) {
  using Sums = std::array<std::array<float, kManyTiles>, 2>;
  const auto sums = make_shared_by_processes<Sums>();
  for (const int run : {0, 1}) {
    run_job(ranks(3, {{"RINGLET_WORKERS", run == 0 ? "off" : "5"}}), [&](int rank) {
      Communicator world = init();
      std::vector<float> values(kManyTiles);
      for (std::size_t i = 0; i < kManyTiles; ++i) values[i] = std::sin(float(i * (rank + 1)));
      Call call = allreduce(values.data(), values.data(), kManyTiles, DataType::f32);
      world.run(call);
      call.codec = "int4:links=all";
      world.run(call);
      if (rank == 0) std::ranges::copy(values, (*sums)[run].begin());
      EXPECT_EQ(worker_threads() > 0, run == 1);
    });
  }
  EXPECT_TRUE((*sums)[0] == (*sums)[1]);
  EXPECT_NE((*sums)[0][1], 0);
}

TEST_P(Workers, PassOnWhatACodecThrows) {
  run_job(ranks(2, {{"RINGLET_WORKERS", "1"}}), [](int rank) {
    const Latch both_encode(2);
    register_hooked_codec([&, caller = std::this_thread::get_id()] {
      both_encode.arrive_and_wait();
      if (rank == 0 && std::this_thread::get_id() != caller) throw std::runtime_error("no luck");
    });
    Communicator world = init();
    const Trial trial(world, {.count = kManyTiles});
    EXPECT_TRUE(throws({ErrorCode::system, {"no luck"}, {0}}, [&] { world.run(hooked(trial)); }));
  });
}

TEST_P(Workers, AreNotStartedWithoutSpareCores) {
  run_job(ranks(2), [](int) {
    cpu_set_t cpus;
    sched_getaffinity(0, sizeof cpus, &cpus);
    for (int cpu = CPU_SETSIZE - 1; CPU_COUNT(&cpus) > 2; --cpu) CPU_CLR(cpu, &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
    Communicator world = init();
    EXPECT_TRUE(runs_right(world, {.count = kManyTiles}));
    EXPECT_EQ(worker_threads(), 0);
  });
}

}  // namespace
}  // namespace ringlet::test
