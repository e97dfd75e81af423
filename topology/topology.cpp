#include "topology/topology.hpp"

#include <algorithm>
#include <map>

namespace ringlet {

Topology::Topology(std::span<const int> labels, int crowding) : crowding_(crowding) {
  std::map<int, int> numbers;
  for (const int label : labels) {
    const auto [entry, is_new] = numbers.try_emplace(label, static_cast<int>(hosts_.size()));
    if (is_new) hosts_.emplace_back();
    hosts_[entry->second].push_back(size());
    host_of_.push_back(entry->second);
  }
}

Hosts Topology::hosts_from(int first) const {
  Hosts hosts = hosts_;
  std::ranges::rotate(hosts, hosts.begin() + host_of(first));
  std::ranges::rotate(hosts[0], std::ranges::find(hosts[0], first));
  return hosts;
}

std::vector<int> Topology::order_from(int first) const {
  std::vector<int> order;
  for (const auto& host : hosts_from(first)) order.insert(order.end(), host.begin(), host.end());
  return order;
}

}  // namespace ringlet
