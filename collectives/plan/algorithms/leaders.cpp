// One rank leads each domain, and acts for it on the tier above. That adds a round for each tier
// each way, and keeps the messages on slow links few.
#include <numeric>

#include "collectives/plan/algorithms/algorithms.hpp"

namespace ringlet {
namespace {

/// For each tier from the top down, the leaders of the parts of this rank's domain.
std::vector<RankGroup> leaders_of(const Hierarchy& h) {
  std::vector<RankGroup> groups;
  for (Domain mine = h.all; mine.size() > 1;) {
    std::vector<int> leaders;
    for (const Domain& part : mine.parts_from(h.root)) {
      leaders.push_back(part.holds(h.root) ? h.root : part[0]);
      if (part.holds(h.rank)) mine = part;
    }
    groups.emplace_back(leaders, h.rank, h.topology);
  }
  return groups;
}

void on_each_block(Plan& plan, const RankGroup& g, Stage* stage, Place::Area from, Place::Area to) {
  const ByLevel<int> hops = plan.hops;
  for (int block = 0; g.me < g.size && block < plan.blocks; ++block) {
    plan.hops = hops;
    stage(plan, g, {{block}, from, to});
  }
}

}  // namespace

void through_leaders(Plan& plan, const Hierarchy& h, Stage* up, Stage* top, Stage* down) {
  const std::vector<RankGroup> tiers = leaders_of(h);
  Blocks x{std::vector<int>(plan.blocks)};
  std::iota(x.numbers.begin(), x.numbers.end(), 0);
  for (std::size_t i = tiers.size() - 1; up != nullptr && i > 0; --i, x.from = Place::scratch) {
    on_each_block(plan, tiers[i], is_network(tiers[i].level) ? up : one_shot_reduce, x.from,
                  Place::scratch);
  }
  if (tiers[0].me < tiers[0].size) top(plan, tiers[0], x);
  for (std::size_t i = 1; down != nullptr && i < tiers.size(); ++i) {
    on_each_block(plan, tiers[i], is_network(tiers[i].level) ? down : one_shot_broadcast,
                  Place::output, Place::output);
  }
}

}  // namespace ringlet
