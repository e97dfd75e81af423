// Reduce-scatter and all-gather, tier by tier. Each of a domain's k parts sends about n(k-1)/k
// bytes out of itself, which is the least possible.
//
// Rail j joins the j-th ranks of all parts, and carries their blocks. In a part with fewer ranks,
// the ranks take the further rails in turn. Within the part, a block then belongs to its carrier.
#include <map>

#include "collectives/plan/algorithms/algorithms.hpp"

namespace ringlet {
namespace {

/// A batch has a block for each part, or kAbsent.
struct Rail {
  RankGroup group;
  std::vector<std::vector<int>> batches = {};
  std::vector<std::size_t> taken = std::vector<std::size_t>(group.size);

  void carry(int part, int block) {
    if (taken[part] == batches.size()) batches.emplace_back(group.size, Place::kAbsent);
    batches[taken[part]++][part] = block;
  }
};

/// This rank's rails, on each tier from the top down.
std::vector<std::map<int, Rail>> rails_of(const Hierarchy& h, std::vector<int> owners) {
  std::vector<std::map<int, Rail>> tiers;
  for (Domain mine = h.all; mine.size() > 1;) {
    const std::vector<Domain> parts = mine.parts();
    mine = parts[part_with(parts, h.rank)];
    std::map<int, Rail>& rails = tiers.emplace_back();
    for (int block = 0; block < std::ssize(owners); ++block) {
      const int part = part_with(parts, owners[block]);
      const int j = parts[part].index_of(owners[block]);
      if ((owners[block] = mine[j]) != h.rank) continue;
      if (!rails.contains(j)) {
        std::vector<int> ranks(parts.size());
        std::ranges::transform(parts, ranks.begin(), [&](const Domain& other) { return other[j]; });
        rails.emplace(j, Rail{{ranks, h.rank, h.topology}});
      }
      rails.at(j).carry(part, block);
    }
  }
  return tiers;
}

void run_tier(Plan& plan, const std::map<int, Rail>& rails, Stage* between_hosts, Stage* within,
              Place::Area from, Place::Area to) {
  const ByLevel<int> hops = plan.hops;
  for (const auto& [j, rail] : rails) {
    for (const std::vector<int>& batch : rail.batches) {
      plan.hops = hops;  // Each block is in only one batch, so the batches' hops do not add up.
      (is_network(rail.group.level) ? between_hosts : within)(plan, rail.group, {batch, from, to});
    }
  }
}

}  // namespace

void hierarchical_reduce_scatter(Plan& plan, const Hierarchy& h, std::span<const int> owners,
                                 Stage* stage) {
  const auto tiers = rails_of(h, {owners.begin(), owners.end()});
  Place::Area from = Place::input;
  for (std::size_t i = tiers.size() - 1; i > 0; --i, from = Place::scratch) {
    run_tier(plan, tiers[i], stage, direct_reduce_scatter, from, Place::scratch);
  }
  run_tier(plan, tiers[0], stage, stage, from, Place::output);
}

void hierarchical_all_gather(Plan& plan, const Hierarchy& h, std::span<const int> owners,
                             Stage* stage, Place::Area from) {
  const auto tiers = rails_of(h, {owners.begin(), owners.end()});
  run_tier(plan, tiers[0], stage, stage, from, Place::output);
  for (std::size_t i = 1; i < tiers.size(); ++i) {
    run_tier(plan, tiers[i], stage, direct_all_gather, Place::output, Place::output);
  }
}

}  // namespace ringlet
