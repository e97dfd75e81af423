#include "transport/connect/devices.hpp"

#include <gmock/gmock.h>

namespace ringlet {
namespace {

using testing::ElementsAre;

Interface on(const char* name, std::uint8_t subnet, std::uint8_t host) {
  return {name, {10, 0, subnet, host}, {255, 255, 255, 0}};
}

std::vector<std::string> chosen(std::vector<Interface> ours, std::vector<Interface> theirs) {
  const NetworkStack stacks[] = {{"a", std::move(ours)}, {"b", std::move(theirs)}};
  return choose_interfaces(stacks[0], stacks);
}

TEST(Devices, OneMachineUsesLoopback) {
  const NetworkStack stacks[] = {{"a", {on("eth0", 0, 1)}}, {"a", {on("eth0", 0, 1)}}};
  EXPECT_THAT(choose_interfaces(stacks[0], stacks), ElementsAre("lo"));
}

TEST(Devices, ABridgeWithOneAddressEverywhereIsLeftOut) {
  EXPECT_THAT(
      chosen({on("docker0", 9, 1), on("eth0", 0, 1)}, {on("docker0", 9, 1), on("eth0", 1, 1)}),
      ElementsAre("eth0"));
}

TEST(Devices, ASharedSubnetIsPreferred) {
  EXPECT_THAT(chosen({on("eth0", 1, 1), on("eth1", 5, 1)}, {on("eth0", 2, 1), on("eth1", 5, 2)}),
              ElementsAre("eth1"));
}

}  // namespace
}  // namespace ringlet
