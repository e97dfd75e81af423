// In a direct allreduce over H hosts, one that owns the share f of the blocks moves n(1 + (H-2)f)
// bytes each way. So a host on a slow link should own less, and may own nothing.
#include <queue>

#include "collectives/plan/algorithms/algorithms.hpp"

namespace ringlet {

std::vector<int> weighted_owners(const Topology& topology) {
  const Hosts& hosts = topology.hosts();
  const auto wire = [&](const std::vector<int>& host) {
    return topology.wire(host[0], Level::slice);
  };
  const bool alike = std::ranges::count(hosts, wire(hosts[0]), wire) == std::ssize(hosts);
  std::vector<int> owners(alike ? topology.size() : 3 * topology.size());

  // Each block goes to the host that would then be done first.
  using Offer = std::tuple<std::uint64_t, std::size_t, std::size_t>;  // Time, blocks owned, host.
  std::priority_queue<Offer, std::vector<Offer>, std::greater<>> offers;
  const auto offer = [&](std::size_t host, std::size_t owned) {
    const std::size_t others = std::max<std::size_t>(hosts.size(), 2) - 2;
    offers.emplace((owners.size() + others * (owned + 1)) * wire(hosts[host]), owned, host);
  };
  for (std::size_t host = 0; host < hosts.size(); ++host) offer(host, 0);
  for (int& owner : owners) {
    const auto [time, owned, host] = offers.top();
    offers.pop();
    owner = hosts[host][owned % hosts[host].size()];
    offer(host, owned + 1);
  }
  return owners;
}

}  // namespace ringlet
