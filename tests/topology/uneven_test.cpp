// Ranks that are spread unevenly over the sockets, NUMA nodes and caches of an imagined machine.
#include <sched.h>

#include "tests/support/job.hpp"

namespace ringlet::test {
namespace {

constexpr int kCaches = 8;  // Two sockets of two NUMA nodes of two caches.

/// Binds the process to its CPU, and shows hwloc a machine that has this CPU under the given cache.
void sit_under_cache(int cache) {
  const int own = sched_getcpu();
  cpu_set_t only{};
  CPU_SET(own, &only);
  ASSERT_EQ(sched_setaffinity(0, sizeof only, &only), 0);
  std::string cpus;
  for (int i = 0; i < kCaches; ++i)
    cpus += (i == 0 ? "" : ",") + std::to_string(i == cache ? own : own + 1 + i);
  set_variable("HWLOC_SYNTHETIC", "package:2 numa:2 l3:2 core:1 pu:1(indexes=" + cpus + ")");
  set_variable("HWLOC_THISSYSTEM", "1");
}

/// A repeated call takes other code paths than the first. Each rank is late once, and so finds its
/// messages already waiting.
void expect_right_when_repeated(Communicator& world, const Case& what) {
  Trial trial(world, what);
  for (int turn = 0; turn < world.size() + 2; ++turn) {
    trial.refill(turn);
    if (turn == world.rank() + 1) sleep_for(1ms);
    turn <= world.size() ? world.run(trial.call()) : world.start(trial.call()).wait();
    ASSERT_TRUE(trial.is_right()) << "in turn " << turn;
  }
}

/// The parameter has each rank's cache.
class UnevenMachine : public testing::TestWithParam<std::tuple<std::vector<int>, const char*>> {};

TEST_P(UnevenMachine, GivesEveryOperatorItsResultEachTime) {
  const auto& [caches, algorithm] = GetParam();
  run_job({static_cast<int>(caches.size()), {{"RINGLET_ALGORITHM", algorithm}}},
          [&caches = caches](int rank) {
            sit_under_cache(caches[rank]);
            Communicator world = init();
            for (const Collective collective :
                 {Collective::allreduce, Collective::reduce, Collective::reduce_scatter}) {
              for (const DataType type : {DataType::f32, DataType::bf16, DataType::i32}) {
                for (const Op op : operators_of(type))
                  expect_right_when_repeated(world, {collective, 8, type, op, world.size() - 1});
              }
            }
            expect_right_when_repeated(world, {.count = 50'000, .op = Op::average});
          });
}

INSTANTIATE_TEST_SUITE_P(
    , UnevenMachine,
    testing::Combine(testing::Values(std::vector{0, 0, 0, 4}, std::vector{2, 0, 0},
                                     std::vector{0, 1, 0}, std::vector{0, 6, 1, 0, 2}),
                     testing::Values("adaptive", "hierarchical")));

}  // namespace
}  // namespace ringlet::test
