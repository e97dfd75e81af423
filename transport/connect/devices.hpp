// Chooses the network devices that reach the other hosts. UCX alone would also try a container
// bridge that every host has and that leads nowhere.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace ringlet {

struct Interface {
  using Address = std::array<std::uint8_t, 16>;  ///< IPv4 takes the first four bytes.
  std::string name;
  Address address{};
  Address mask{};
  static void fields(auto& self, auto& visit) { visit(self.name, self.address, self.mask); }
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

/// Whether UCX can only use TCP with such a list.
bool is_tcp_only(const std::string& devices);

}  // namespace ringlet
