// Imagined clusters for the tests of plans.
#pragma once

#include <random>

#include "topology/blueprint.hpp"

namespace ringlet::test {

inline Topology hosts_of(int hosts, int ranks) {
  return imagine({.hosts = hosts, .ranks_per_host = ranks});
}

inline Topology shuffled(const Topology& topology, unsigned seed = 1) {
  std::vector<int> ranks = topology.order();
  std::shuffle(ranks.begin(), ranks.end(), std::mt19937(seed));
  return topology.subset(ranks);
}

/// Uneven slices, hosts, sockets and caches, with links of several speeds, in no order.
inline Topology ragged(int size) {
  std::mt19937 random(size);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  std::vector<Location> locations(size);
  for (Location& location : locations) {
    const int host = below(2 + size % 7);
    location = {.slice = host % (1 + size % 3),
                .host = host,
                .cpu_location = {below(2), 0, below(2)},
                .wire = wire_of(1 + host % 2 * 3)};
  }
  return {locations, std::make_shared<Fabric>()};
}

}  // namespace ringlet::test
