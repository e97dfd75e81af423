// Reduce-scatter and all-gather over H hosts, in which each host sends about n(H-1)/H bytes.
//
// Rail j joins the j-th ranks of all hosts, and carries their blocks. On a host with fewer ranks,
// the ranks take the further rails in turn.
#include <algorithm>

#include "collectives/algorithms/algorithms.hpp"

namespace ringlet {
namespace {

int block_of(const std::vector<int>& host, int j) {
  return j < std::ssize(host) ? host[j] : Place::kAbsent;
}

void run_my_rails(Plan& plan, const Hierarchy& h, Stage* stage, Place::Area from) {
  const auto rails = std::ranges::max(h.hosts, {}, &std::vector<int>::size).size();
  for (int j = h.local.me; j < static_cast<int>(rails); j += h.local.size) {
    std::vector<int> ranks;
    Blocks blocks{{}, from};
    for (const auto& host : h.hosts) {
      ranks.push_back(host[j % host.size()]);
      blocks.numbers.push_back(block_of(host, j));
    }
    stage(plan, Group(ranks, h.rank, h.topology), blocks);
  }
}

/// Runs a stage within this host on all blocks, in batches that give each rank its rails' blocks.
void run_locally(Plan& plan, const Hierarchy& h, Stage* stage, Place::Area from, Place::Area to) {
  if (h.local.size == 1) return;
  for (const auto& host : h.hosts) {
    for (int first = 0; first < std::ssize(host); first += h.local.size) {
      Blocks batch{{}, from, to};
      for (int i = 0; i < h.local.size; ++i) batch.numbers.push_back(block_of(host, first + i));
      stage(plan, h.local, batch);
    }
  }
}

/// With one host there is nothing to compose, and each rank stands for a host.
Hosts hosts_of(const Topology& topology, int root) {
  if (topology.hosts().size() > 1) return topology.hosts_from(root);
  Hosts hosts;
  for (const int rank : topology.order_from(root)) hosts.push_back({rank});
  return hosts;
}

const std::vector<int>& host_with(const Hosts& hosts, int rank) {
  return *std::ranges::find_if(
      hosts, [&](const auto& host) { return std::ranges::count(host, rank) > 0; });
}

}  // namespace

Hierarchy::Hierarchy(const Topology& topology, int rank, int root)
    : topology(topology),
      rank(rank),
      hosts(hosts_of(topology, root)),
      local(host_with(hosts, rank), rank, topology) {}

void hierarchical_reduce_scatter(Plan& plan, const Hierarchy& h, Stage* between) {
  run_locally(plan, h, direct_reduce_scatter, Place::input, Place::scratch);
  run_my_rails(plan, h, between, h.local.size == 1 ? Place::input : Place::scratch);
}

void hierarchical_all_gather(Plan& plan, const Hierarchy& h, Place::Area from, Stage* between) {
  run_my_rails(plan, h, between, from);
  run_locally(plan, h, direct_all_gather, Place::output, Place::output);
}

}  // namespace ringlet
