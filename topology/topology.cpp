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
  std::rotate(hosts.begin(), hosts.begin() + host_of(first), hosts.end());
  std::rotate(hosts[0].begin(), std::ranges::find(hosts[0], first), hosts[0].end());
  return hosts;
}

std::vector<int> Topology::order_from(int first) const {
  std::vector<int> order;
  for (const auto& host : hosts_from(first)) order.insert(order.end(), host.begin(), host.end());
  return order;
}

}  // namespace ringlet
