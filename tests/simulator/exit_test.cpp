// A rank fails and exits. Its goodbye on the data path overtakes the cause on the control path.
#include "tests/simulator/network.hpp"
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
  for (Node* node : {&network[0], &network[1]}) {
    const std::lock_guard setting_up(data_mutex);
    GroupSpec spec{node->connect_all(1024), "world", configuration};
    node->threads.start_thread("main", [&, node, spec = std::move(spec)]() mutable {
      node->runtime.start_threads();
      std::unique_lock lock(data_mutex);
      Communicator job(node->runtime.add_first(std::move(spec)));
      lock.unlock();
      job.run(barrier());
      node->threads.sleep_for(node->rank == 0 ? 200ms : 100ms);
      network.control_lag = 500ms;
      try {
        node->rank == 0 ? call(job) : job.abort("its loss is not finite");
      } catch (const Error& error) {
        text = error.what();
      }
      job = {};
      lock.lock();
      node->runtime.stop(true);
      node->end();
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
