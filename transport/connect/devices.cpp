#include "transport/connect/devices.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "base/error.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"

namespace ringlet {
namespace {

namespace fs = std::filesystem;

std::optional<Interface::Address> address_of(const sockaddr* socket) {
  Interface::Address address{};
  if (socket != nullptr && socket->sa_family == AF_INET) {
    std::memcpy(address.data(), &reinterpret_cast<const sockaddr_in*>(socket)->sin_addr, 4);
    return address;
  }
  if (socket == nullptr || socket->sa_family != AF_INET6) return std::nullopt;
  const in6_addr& long_address = reinterpret_cast<const sockaddr_in6*>(socket)->sin6_addr;
  if (IN6_IS_ADDR_LINKLOCAL(&long_address)) return std::nullopt;
  std::memcpy(address.data(), &long_address, address.size());
  return address;
}

bool on_one_subnet(const Interface& a, const Interface& b) {
  for (std::size_t i = 0; i < a.address.size(); ++i) {
    if (((a.address[i] ^ b.address[i]) & a.mask[i]) != 0) return false;
  }
  return true;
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
    const auto address = address_of(entry->ifa_addr);
    const auto mask = address_of(entry->ifa_netmask);
    if (address && mask && (entry->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING) {
      stack.interfaces.push_back(
          {entry->ifa_name, *address, *mask, entry->ifa_addr->sa_family == AF_INET6});
    }
  }
  return stack;
}

std::vector<std::string> choose_interfaces(const NetworkStack& mine,
                                           std::span<const NetworkStack> all) {
  std::vector<NetworkStack> others;
  std::set<std::string> seen = {mine.id};
  for (const NetworkStack& stack : all) {
    if (seen.insert(stack.id).second) others.push_back(stack);
  }
  if (others.empty()) return {"lo"};

  // An address that another host has too is a private bridge. Of the rest, prefer a subnet that
  // holds every host. Routed networks have none.
  std::set<std::string> bridges;
  std::set<std::string> direct;
  std::set<std::string> routed;
  for (const Interface& ours : mine.interfaces) {
    std::size_t reached = 0;
    for (const NetworkStack& other : others) {
      const auto beside = [&](const Interface& theirs) { return on_one_subnet(ours, theirs); };
      reached += std::ranges::any_of(other.interfaces, beside) ? 1 : 0;
      if (std::ranges::count(other.interfaces, ours.address, &Interface::address) > 0) {
        bridges.insert(ours.name);
      }
    }
    (reached == others.size() ? direct : routed).insert(ours.name);
  }
  std::vector<std::string> chosen;
  std::ranges::set_difference(direct, bridges, std::back_inserter(chosen));
  if (chosen.empty()) std::ranges::set_difference(routed, bridges, std::back_inserter(chosen));
  return chosen;
}

std::string choose_devices(const std::string& wanted, const NetworkStack& mine,
                           std::span<const NetworkStack> all) {
  const std::vector<std::string> ports = rdma_ports();
  if (wanted.empty()) {
    if (environment("UCX_NET_DEVICES")) return {};
    std::vector<std::string> devices = choose_interfaces(mine, all);
    devices.insert(devices.end(), ports.begin(), ports.end());
    if (devices.empty()) {
      fail(ErrorCode::startup, "no network device reaches the other hosts; set RINGLET_INTERFACE");
    }
    return fmt::format("{}", fmt::join(devices, ","));
  }
  std::set<std::string, std::less<>> known(ports.begin(), ports.end());
  known.insert("lo");
  for (const Interface& interface : mine.interfaces) known.insert(interface.name);
  const auto devices = split(wanted, ',');
  for (const std::string_view device : devices) {
    if (known.contains(device)) continue;
    fail(ErrorCode::startup, "RINGLET_INTERFACE: no device '{}' is up; choose from {}", device,
         fmt::join(known, ", "));
  }
  return fmt::format("{}", fmt::join(devices, ","));
}

std::vector<std::string> parallel_nics(const std::string& devices, const NetworkStack& mine) {
  const auto listed = split(devices, ',');
  std::vector<std::string> nics = rdma_ports();
  std::ranges::sort(nics);
  std::erase_if(nics, [&](const std::string& port) {
    return std::ranges::count(listed, port) == 0 || speed_of(port) == 0;
  });
  std::vector<Interface> interfaces = nics.empty() ? mine.interfaces : std::vector<Interface>();
  std::ranges::sort(interfaces, {},
                    [](const Interface& i) { return std::tie(i.is_ipv6, i.address); });
  for (const Interface& interface : interfaces) {
    if (std::ranges::count(listed, interface.name) > std::ranges::count(nics, interface.name))
      nics.push_back(interface.name);
  }
  if (nics.empty()) return {};
  const double best = speed_of(std::ranges::max(nics, {}, speed_of));
  std::erase_if(nics, [&](const std::string& nic) { return speed_of(nic) < best; });
  nics.resize(nics.size() == 1 ? 0 : std::min<std::size_t>(nics.size(), kMostConnections - 1));
  return nics;
}

std::vector<SocketAddress> control_addresses(const std::string& devices, const NetworkStack& mine,
                                             std::span<const NetworkStack> all) {
  std::vector<Interface> interfaces = mine.interfaces;
  interfaces.push_back({"lo", {127, 0, 0, 1}});
  std::vector<SocketAddress> addresses;
  for (const std::string& names :
       {devices, environment("UCX_NET_DEVICES").value_or(""),
        fmt::format("{}", fmt::join(choose_interfaces(mine, all), ","))}) {
    for (const auto& [name, bytes, mask, is_ipv6] : interfaces) {
      if (std::ranges::count(split(names, ','), name) == 0) continue;
      SocketAddress& address = addresses.emplace_back();
      address.v4.sin_family = is_ipv6 ? AF_INET6 : AF_INET;
      is_ipv6 ? std::memcpy(&address.v6.sin6_addr, bytes.data(), bytes.size())
              : std::memcpy(&address.v4.sin_addr, bytes.data(), sizeof(in_addr));
    }
    if (!addresses.empty()) break;
  }
  return addresses;
}

}  // namespace ringlet
