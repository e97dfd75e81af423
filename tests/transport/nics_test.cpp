// Hosts with three NICs each.
#include <fstream>

#include "tests/support/hosts.hpp"
#include "tests/support/job.hpp"

namespace ringlet::test {
namespace {

/// What each of this host's NICs sends while large calls run.
std::array<long, 3> bytes_sent_by_nics(Communicator& world) {
  const auto so_far = [](int nic) {
    long bytes = 0;
    std::ifstream("/sys/class/net/eth" + std::to_string(nic) + "/statistics/tx_bytes") >> bytes;
    return bytes;
  };
  const std::array before = {so_far(0), so_far(1), so_far(2)};
  for (std::uint64_t seed = 0; seed < 4; ++seed)
    EXPECT_TRUE(runs_right(world, {.count = 2'000'000, .seed = seed}));
  return {so_far(0) - before[0], so_far(1) - before[1], so_far(2) - before[2]};
}

constexpr long kMuch = 1'000'000;

TEST(Nics, AllCarryLargeCalls) {
  NEEDS_TEST_HOSTS();
  run_job({2, {}, {0, 1}}, [](int rank) {
    Communicator world = init();
    const auto sent = bytes_sent_by_nics(world);
    EXPECT_TRUE(rank != 0 || std::ranges::min(sent) > kMuch) << testing::PrintToString(sent);
    world.close();
  });
}

TEST(Nics, AreLeftAloneUnlessTheSettingListsThem) {
  NEEDS_TEST_HOSTS();
  run_job({2, {{"RINGLET_INTERFACE", "eth2,eth1"}}, {0, 1}}, [](int rank) {
    Communicator world = init();
    const auto sent = bytes_sent_by_nics(world);
    EXPECT_TRUE(rank != 0 || (sent[0] < kMuch && sent[1] > kMuch && sent[2] > kMuch))
        << testing::PrintToString(sent);
    world.close();
  });
}

TEST(Nics, ThatLeadNowhereHoldNothingUp) {
  NEEDS_TEST_HOSTS();
  const Change dead("nsenter --target 1 --net ip link set host1-1 nomaster",
                    "nsenter --target 1 --net ip link set host1-1 master switch1");
  run_job({2, {}, {0, 1}}, [](int rank) {
    Communicator world = init();
    const auto sent = bytes_sent_by_nics(world);
    EXPECT_TRUE(rank != 0 || (sent[0] > kMuch && sent[1] < kMuch && sent[2] > kMuch))
        << testing::PrintToString(sent);
    world.close();
  });
}

}  // namespace
}  // namespace ringlet::test
