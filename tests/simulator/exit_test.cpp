// A rank's goodbye on the data path overtakes its cause on the control path.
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

// Rank 1 hears of the death first, as it may on another communicator, and closes this one.
TEST(ARankThatLeavesAfterADeath, IsNotBlamedForIt) {
  World world(1);
  Network network(world, {0, 1, 2});
  const auto configuration = std::make_shared<Configuration>();
  configuration->settings.metrics = false;
  configuration->settings.timeout = 5s;
  std::vector<int> blamed;
  for (const int rank : {0, 1, 2}) {
    start_rank(network[rank], configuration, [&](Node& node, Communicator& job) {
      job.run(barrier());
      node.threads.sleep_for(node.rank == 2 ? 2s : 200ms);
      if (node.rank == 1) {
        network.control_lag = 50ms;
        network[2].threads.pause();
        network[2].end();
      } else if (node.rank == 0) {
        try {
          job.run(receive(nullptr, 0, DataType::byte, 1));
        } catch (const Error& error) {
          blamed = error.ranks();
        }
      }
    });
  }
  EXPECT_TRUE(world.run_until(
      [&] { return network[0].threads.have_ended() && network[1].threads.have_ended(); }, 1min));
  EXPECT_EQ(blamed, std::vector{2});
  network[2].threads.resume();  // So that it exits, unheard, and frees its memory.
  EXPECT_TRUE(world.run_until([&] { return network[2].threads.have_ended(); }, 1min));
}

}  // namespace
}  // namespace ringlet::sim
