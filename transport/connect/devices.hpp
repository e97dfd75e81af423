// Chooses the network devices that reach the other hosts. UCX alone would also try a container
// bridge that every host has and that leads nowhere.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "transport/links/tcp_streams.hpp"

namespace ringlet {

struct Interface {
  using Address = std::array<std::uint8_t, 16>;  ///< IPv4 takes the first four bytes.
  std::string name;
  Address address{};
  Address mask{};
  bool is_ipv6 = false;
  static void fields(auto& self, auto& visit) {
    visit(self.name, self.address, self.mask, self.is_ipv6);
  }
};

/// A network namespace of one running kernel.
struct NetworkStack {
  std::string id;
  std::vector<Interface> interfaces;  ///< Those that are up, without loopback.
  static void fields(auto& self, auto& visit) { visit(self.id, self.interfaces); }
};

NetworkStack this_network_stack();

/// The interfaces of `mine` to use. `all` has every rank's stack.
std::vector<std::string> choose_interfaces(const NetworkStack& mine,
                                           std::span<const NetworkStack> all);

/// A device list for UCX: the user's, after a check, or else the chosen interfaces and RDMA ports.
std::string choose_devices(const std::string& wanted, const NetworkStack& mine,
                           std::span<const NetworkStack> all);

/// Of that list, the NICs that are to carry large messages side by side: the fastest, if there are
/// several. Hosts on the same subnets give them in the same order.
std::vector<std::string> parallel_nics(const std::string& devices, const NetworkStack& mine);

/// Where control streams are to be taken, given that list: on its interfaces, if it has any.
std::vector<SocketAddress> control_addresses(const std::string& devices, const NetworkStack& mine,
                                             std::span<const NetworkStack> all);

}  // namespace ringlet
