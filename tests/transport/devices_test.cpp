#include "transport/connect/devices.hpp"

#include <gmock/gmock.h>

namespace ringlet {
namespace {

using testing::ElementsAre;

Interface on(const char* name, std::uint8_t subnet, std::uint8_t host, double speed = 0) {
  return {name, SocketAddress::ipv4({10, 0, subnet, host}), SocketAddress::ipv4({255, 255, 255, 0}),
          speed};
}

std::vector<std::string> offered(std::vector<Interface> ours, std::vector<Interface> theirs,
                                 const std::string& wanted = "") {
  const NetworkStack stacks[] = {{"a", std::move(ours)}, {"b", std::move(theirs)}};
  std::vector<std::string> names;
  for (const Interface& interface : likeliest_first(wanted, stacks[0], stacks))
    names.push_back(interface.name);
  return names;
}

TEST(Devices, ABridgeWithOneAddressEverywhereComesLast) {
  EXPECT_THAT(
      offered({on("docker0", 9, 1), on("eth0", 0, 1)}, {on("docker0", 9, 1), on("eth0", 1, 1)}),
      ElementsAre("eth0", "docker0"));
}

TEST(Devices, ASharedSubnetAndThenSpeedArePreferred) {
  EXPECT_THAT(offered({on("eth0", 1, 1, 100), on("eth1", 5, 1, 1), on("eth2", 6, 1, 10)},
                      {on("eth0", 2, 1), on("eth1", 5, 2), on("eth2", 6, 2)}),
              ElementsAre("eth2", "eth1", "eth0"));
}

TEST(Devices, TheUsersListCountsIfItHasAnAddress) {
  const std::vector both = {on("eth0", 0, 1), on("eth1", 1, 1)};
  EXPECT_THAT(offered(both, {}, "eth1,mlx5_0:1"), ElementsAre("eth1"));
  EXPECT_THAT(offered(both, {}, "mlx5_0:1"), ElementsAre("eth0", "eth1"));
  EXPECT_THAT(offered(both, {}, "lo"), ElementsAre());
}

}  // namespace
}  // namespace ringlet
