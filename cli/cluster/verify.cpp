// `ringlet verify`.
#include "base/error.hpp"
#include "cli/cluster/tools.hpp"
#include "collectives/call/shape.hpp"
#include "collectives/plan/proof/verifier.hpp"
#include "topology/blueprint.hpp"

namespace ringlet {
namespace {

constexpr int kSmallSizes = 33;

/// The last host may have fewer ranks.
Topology on_hosts_of(int each, int ranks) {
  std::vector<int> hosts(ranks);
  for (int rank = 0; rank < ranks; ++rank) hosts[rank] = rank / each;
  return Topology(hosts);
}

std::vector<Topology> clusters_in(const std::optional<Blueprint>& blueprint,
                                  const ProofScope& scope) {
  if (blueprint && scope.ranks > 0)
    fail(ErrorCode::invalid_argument, "give --ranks or an imagined cluster, not both");
  if (blueprint) return {imagine(*blueprint)};
  if (scope.ranks > 0) return {on_hosts_of(4, scope.ranks)};
  std::vector<Topology> all;
  for (int ranks = 1; ranks <= kSmallSizes; ++ranks)
    all.insert(all.end(), {on_hosts_of(ranks, ranks), on_hosts_of(3, ranks)});
  return all;
}

/// On a small cluster: at every root, and under a codec between hosts.
void prove_on(const Topology& topology, const Algorithm& algorithm) {
  const int size = topology.size();
  const Shape& shape = shape_of(algorithm.family);
  std::vector<int> destinations(algorithm.family == Collective::permute ? size : 0);
  for (int rank = 0; rank < std::ssize(destinations); ++rank)
    destinations[rank] = rank % 5 == 4 ? kNobody : (rank + size / 2) % size;

  const bool small = size <= kSmallSizes;
  const bool lossy = small && is_network(topology.widest()) &&
                     algorithm.limit != Algorithm::lossless_only && takes_codec(algorithm.family);
  for (int root = shape.rooted == Shape::no_root ? 0 : size - 1; root >= 0;
       root -= small ? 1 : size / 2) {
    for (int codec = 0; codec <= (lossy ? 1 : 0); ++codec) {
      const Verdict verdict = verify(algorithm, topology,
                                     {algorithm.family, root, destinations,
                                      codec == 1 ? std::optional(Level::slice) : std::nullopt});
      if (verdict.fault.empty()) continue;
      fail(ErrorCode::system, "{} by {} is wrong on {} ranks and {} hosts, with root {}{}: {}",
           name_of(algorithm.family), algorithm.name, size, topology.hosts().size(), root,
           codec == 1 ? " and a codec" : "", verdict.fault);
    }
  }
}

}  // namespace

void prove_algorithms(const std::optional<Blueprint>& blueprint, const ProofScope& scope) {
  const std::vector<Topology> clusters = clusters_in(blueprint, scope);
  if (clusters[0].size() > ProofScope::kMostRanks)
    fail(ErrorCode::invalid_argument, "the verifier takes up to {} ranks", ProofScope::kMostRanks);
  const std::string sizes = clusters.size() > 1 ? fmt::format("1 to {}", kSmallSizes)
                                                : std::to_string(clusters[0].size());
  int proved = 0;
  for (std::size_t i = 0; i < kCollectives; ++i) {
    const auto collective = static_cast<Collective>(i);
    if (scope.collective.empty() ? shape_of(collective).family != collective
                                 : collective_named(scope.collective) != collective)
      continue;
    for (const Algorithm& algorithm : algorithms_for(collective)) {
      if (!scope.algorithm.empty() && scope.algorithm != algorithm.name) continue;
      for (const Topology& topology : clusters) prove_on(topology, algorithm);
      fmt::print("proved {} by {}\n", name_of(collective), algorithm.name);
      std::fflush(stdout);
      ++proved;
    }
  }
  if (proved == 0)
    fail(ErrorCode::invalid_argument, "there is no such algorithm; `ringlet info` lists them");
  fmt::print("{} algorithms are right on {} ranks\n", proved, sizes);
}

}  // namespace ringlet
