// A host's network devices and addresses, and which of them to offer to other hosts and to UCX.
#pragma once

#include <span>

#include "transport/links/stream/address.hpp"

namespace ringlet {

/// One address of a device.
struct Interface {
  std::string name;
  SocketAddress address;
  SocketAddress mask;
  double speed = 0;      ///< In Mbit/s, or zero if it is unknown.
  bool is_first = true;  ///< The one address of its device that UCX takes.
  static void fields(auto& self, auto& visit) {
    visit(self.name, self.address, self.mask, self.speed, self.is_first);
  }
};

/// A network namespace of one running kernel.
struct NetworkStack {
  std::string id;
  std::vector<Interface> interfaces;  ///< Those that are up, without loopback addresses.
  static void fields(auto& self, auto& visit) { visit(self.id, self.interfaces); }
};

NetworkStack this_network_stack();

/// Throws unless each device in the user's list is up.
void check_devices(const std::string& wanted, const NetworkStack& mine);

/// The addresses of `mine`, sorted by how likely other hosts are to reach them. `all` has every
/// rank's stack. If `wanted`, the user's list, names a device with an address, unlisted devices are
/// left out.
std::vector<Interface> likeliest_first(const std::string& wanted, const NetworkStack& mine,
                                       std::span<const NetworkStack> all);

/// The device list for UCX: the `reached` devices and the RDMA ports, limited to the user's list.
/// UCX itself does not check that a device reaches the peer. Returns an empty string if
/// UCX_NET_DEVICES decides, and nullopt if there is no device.
std::optional<std::string> devices_for_ucx(const std::string& wanted,
                                           std::vector<std::string> reached);

/// The NICs among `devices` that carry large messages side by side: the fastest, or none unless
/// there are several. They are sorted, so hosts on the same subnets pair them up by position.
std::vector<std::string> parallel_nics(const std::string& devices, const NetworkStack& mine);

}  // namespace ringlet
