// A rank fails and exits. Its goodbye on the data path overtakes the cause on the control path.
#include "tests/simulator/rank.hpp"
#include "tests/support/checks.hpp"

namespace ringlet::sim {
namespace {

/// What rank 0's call throws after rank 1 has aborted.
std::string error_of(const std::function<void(Communicator&)>& call) {
  World world(1);
  Network network(world, {0, 1});
  const auto configuration = std::make_shared<Configuration>();
  configuration->settings.metrics = false;
  std::string text;
  for (const int rank : {0, 1}) {
    start_rank(network[rank], configuration, [&](Node& node, Communicator& job) {
      job.run(barrier());
      node.threads.sleep_for(node.rank == 0 ? 200ms : 100ms);
      network.control_lag = 500ms;
      try {
        node.rank == 0 ? call(job) : job.abort("its loss is not finite");
      } catch (const Error& error) {
        text = error.what();
      }
    });
  }
  EXPECT_TRUE(world.run_until(
      [&] { return network[0].threads.have_ended() && network[1].threads.have_ended(); }, 1min));
  return text;
}

TEST(ARankThatFailsAndExits, LeavesItsReasonToEveryKindOfCall) {
  int value = 0;
  const std::function<void(Communicator&)> calls[] = {
      [](Communicator& job) { job.run(barrier()); },
      [&](Communicator& job) { job.run(receive(&value, 1, DataType::i32, kAnySource)); },
      [](Communicator& job) { job.close(); },
  };
  for (const auto& call : calls)
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "its loss is not finite", error_of(call));
}

}  // namespace
}  // namespace ringlet::sim
