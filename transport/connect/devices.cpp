#include "transport/connect/devices.hpp"

#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <memory>
#include <optional>
#include <set>

#include "base/error.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "transport/link.hpp"

namespace ringlet {
namespace {

namespace fs = std::filesystem;

bool on_one_subnet(const Interface& a, const Interface& b) {
  for (std::size_t i = 0; i < a.mask.ip.size(); ++i) {
    if (((a.address.ip[i] ^ b.address.ip[i]) & a.mask.ip[i]) != 0) return false;
  }
  return a.address.is_ipv6() == b.address.is_ipv6();
}

bool is_listed(std::string_view list, std::string_view device) {
  return std::ranges::count(split(list, ','), device) > 0;
}

std::vector<std::string> rdma_ports() {
  std::vector<std::string> ports;
  std::error_code ignored;
  for (const auto& device : fs::directory_iterator("/sys/class/infiniband", ignored)) {
    for (const auto& port : fs::directory_iterator(device.path() / "ports", ignored)) {
      ports.push_back(device.path().filename().string() + ":" + port.path().filename().string());
    }
  }
  return ports;
}

/// In Mbit/s, or zero if it is unknown. An RDMA port that is down has none.
double speed_of(std::string_view device) {
  double speed = 0;
  const auto parts = split(device, ':');
  if (parts.size() == 1) {
    std::ifstream(fs::path("/sys/class/net") / device / "speed") >> speed;
    return std::max(speed, 0.0);
  }
  const fs::path port = fs::path("/sys/class/infiniband") / parts[0] / "ports" / parts[1];
  constexpr int kActive = 4;
  int state = 0;
  std::ifstream(port / "state") >> state;
  std::ifstream(port / "rate") >> speed;
  return state == kActive ? 1000 * speed : 0;
}

}  // namespace

NetworkStack this_network_stack() {
  NetworkStack stack;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> stack.id;
  std::error_code ignored;
  stack.id += fs::read_symlink("/proc/self/ns/net", ignored);

  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return stack;
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(list, freeifaddrs);
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    const auto address = SocketAddress::of(entry->ifa_addr);
    const auto mask = SocketAddress::of(entry->ifa_netmask);
    // An IPv6 address that is link-local means nothing without the caller's own device.
    if (!address || !mask || (entry->ifa_flags & IFF_RUNNING) == 0 || address->is_loopback() ||
        (address->is_ipv6() && address->is_link_local())) {
      continue;
    }
    // The list has IPv4 first, as UCX prefers. An alias is named like eth0:1.
    const std::string name(split(entry->ifa_name, ':').at(0));
    const auto is_first = [&](const Interface& other) {
      return other.name == name && other.is_first;
    };
    stack.interfaces.push_back({name, *address, *mask, speed_of(name),
                                name == entry->ifa_name && (entry->ifa_flags & IFF_LOOPBACK) == 0 &&
                                    std::ranges::none_of(stack.interfaces, is_first)});
  }
  return stack;
}

void check_devices(const std::string& wanted, const NetworkStack& mine) {
  const std::vector<std::string> ports = rdma_ports();
  std::set<std::string, std::less<>> known(ports.begin(), ports.end());
  known.insert("lo");
  for (const Interface& interface : mine.interfaces) known.insert(interface.name);
  for (const std::string_view device : split(wanted, ',')) {
    if (known.contains(device)) continue;
    fail(ErrorCode::startup, "RINGLET_INTERFACE: no device '{}' is up; choose from {}", device,
         fmt::join(known, ", "));
  }
}

std::vector<Interface> likeliest_first(const std::string& wanted, const NetworkStack& mine,
                                       std::span<const NetworkStack> all) {
  std::vector<Interface> interfaces = mine.interfaces;
  const auto is_wanted = [&](const Interface& interface) {
    return is_listed(wanted, interface.name);
  };
  if (is_listed(wanted, "lo") || std::ranges::any_of(interfaces, is_wanted))
    std::erase_if(interfaces, std::not_fn(is_wanted));

  // An address that another host has too belongs to a private bridge or a service, so it comes
  // last. Of the rest, prefer a subnet that holds every host. Routed networks have no such subnet.
  const auto doubts = [&](const Interface& ours) {
    bool is_shared = false, is_routed = false;
    for (const NetworkStack& other : all) {
      if (other.id == mine.id) continue;
      is_shared |= std::ranges::count(other.interfaces, ours.address, &Interface::address) > 0;
      is_routed |=
          std::ranges::none_of(other.interfaces, std::bind_front(on_one_subnet, std::cref(ours)));
    }
    return std::tuple(is_shared, ours.address.is_link_local(), is_routed, -ours.speed,
                      ours.address.is_ipv6());
  };
  std::ranges::stable_sort(interfaces, {}, doubts);
  return interfaces;
}

std::optional<std::string> devices_for_ucx(const std::string& wanted,
                                           std::vector<std::string> reached) {
  if (wanted.empty() && environment("UCX_NET_DEVICES")) return "";
  std::ranges::copy(rdma_ports(), std::back_inserter(reached));
  std::erase_if(reached, [&](const std::string& device) {
    return !wanted.empty() && !is_listed(wanted, device);
  });
  if (reached.empty()) return std::nullopt;
  return fmt::format("{}", fmt::join(reached, ","));
}

std::vector<std::string> parallel_nics(const std::string& devices, const NetworkStack& mine) {
  std::vector<std::string> nics = rdma_ports();
  std::ranges::sort(nics);
  std::erase_if(nics, [&](const std::string& port) {
    return !is_listed(devices, port) || speed_of(port) == 0;
  });
  std::vector<Interface> interfaces = nics.empty() ? mine.interfaces : std::vector<Interface>();
  std::erase_if(interfaces, [](const Interface& interface) { return !interface.is_first; });
  std::ranges::sort(interfaces, {}, &Interface::address);
  for (const Interface& interface : interfaces) {
    if (is_listed(devices, interface.name)) nics.push_back(interface.name);
  }
  if (nics.empty()) return {};
  const double best = speed_of(std::ranges::max(nics, {}, speed_of));
  std::erase_if(nics, [&](const std::string& nic) { return speed_of(nic) < best; });
  nics.resize(nics.size() == 1 ? 0 : std::min<std::size_t>(nics.size(), kMostConnections - 1));
  return nics;
}

}  // namespace ringlet
