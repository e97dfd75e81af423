// Invariant sums. They all follow one tree, so that their bits depend on the ranks' values alone.
// The tree adds ranks 0 and 1, 2 and 3, then those pairs, and so on, as the binomial tree of
// tree.cpp does. The RankGroup must list the ranks in ascending order.
#include <bit>
#include <map>

#include "collectives/plan/algorithms/algorithms.hpp"

namespace ringlet {
namespace {

/// The ranks from `first` up to `end`, which make a branch of the tree.
struct Branch {
  int size() const { return end - first; }
  int middle() const { return first + static_cast<int>(std::bit_floor<unsigned>(size() - 1)); }
  bool has(int rank) const { return first <= rank && rank < end; }
  /// The rank that sums this block for the branch.
  int carrier_of(int block) const { return first + ((block - first) % size() + size()) % size(); }
  auto operator<=>(const Branch&) const = default;

  int first;
  int end;
};

/// Writes the steps that sum one block along the tree. `summed` names the rank that sends each
/// branch's finished sum. A rank outside those branches sends its own value.
class TreeSum {
 public:
  TreeSum(Plan& plan, const RankGroup& g, const Blocks& x, int block)
      : plan_(plan), g_(g), x_(x), block_(block) {}

  /// Begins the step that sums the branch, after any steps that it needs.
  Plan& of(Branch branch) {
    const std::vector<Source> terms = terms_of(branch);
    plan_.zeros();
    for (const Source& term : terms) plan_.add(term);
    return plan_;
  }

  std::map<Branch, Rank> summed;

 private:
  // A step adds from left to right, so only a right branch needs a step of its own.
  std::vector<Source> terms_of(Branch branch) {
    if (summed.contains(branch)) return {summed.at(branch)};
    if (branch.size() == 1)
      return {branch.first == g_.me ? Source(x_.in(block_)) : g_[branch.first]};
    const Branch right{branch.middle(), branch.end};
    std::vector<Source> terms = terms_of({branch.first, right.first});
    const Place scratch{Place::scratch, right.first * plan_.blocks + block_};
    const bool is_one_term = summed.contains(right) || right.size() == 1;
    if (!is_one_term) of(right).store(scratch);
    terms.push_back(is_one_term ? terms_of(right)[0] : scratch);
    return terms;
  }

  Plan& plan_;
  const RankGroup& g_;
  const Blocks& x_;
  int block_;
};

/// The largest branches that lie on one host each.
void list_local_branches(const RankGroup& g, Branch branch, std::vector<Branch>& branches) {
  for (int rank = branch.first + 1; rank < branch.end; ++rank) {
    if (g.topology.host_of(rank) == g.topology.host_of(branch.first)) continue;
    list_local_branches(g, {branch.first, branch.middle()}, branches);
    return list_local_branches(g, {branch.middle(), branch.end}, branches);
  }
  branches.push_back(branch);
}

}  // namespace

// One round, n(p-1) bytes.
void fixed_one_shot_allreduce(Plan& plan, const RankGroup& g, const Blocks& x) {
  plan.take(x.in(0));
  for (int i = 1; i < g.size; ++i) plan.send(g[g.me + i]);
  TreeSum(plan, g, x, 0).of({0, g.size}).store(x.out(0)).takes_rounds(1, g.level);
}

// A branch that lies on one host sums each block there, and only that sum goes to the block's rank.
// So the fewest bytes cross between hosts if each host has a power of two of consecutive ranks. If
// ranks are dealt to hosts in turn, every rank sends its own values across.
void fixed_reduce_scatter(Plan& plan, const RankGroup& g, const Blocks& x) {
  std::vector<Branch> branches;
  list_local_branches(g, {0, g.size}, branches);
  const Branch own = *std::ranges::find_if(branches, [&](Branch one) { return one.has(g.me); });

  // In a turn each rank of the branch carries one block. The branch's own blocks come last.
  std::vector<int> blocks;
  blocks.reserve(g.size);
  for (int i = 0; i < g.size; ++i) blocks.push_back((own.end + i) % g.size);
  const auto turn_of = [&](int block) {
    return (block + g.size * own.size() - own.first) / own.size();
  };
  for (auto first = blocks.begin(); first != blocks.end();) {
    const auto end = std::find_if(first, blocks.end(),
                                  [&](int block) { return turn_of(block) != turn_of(*first); });
    std::optional<int> carried;
    for (; first != end; ++first) {
      const int carrier = own.carrier_of(*first);
      carrier == g.me ? void(carried = *first) : void(plan.take(x.in(*first)).send(g[carrier]));
    }
    if (carried && *carried != g.me) TreeSum(plan, g, x, *carried).of(own).send(g[*carried]);
  }

  TreeSum sum(plan, g, x, g.me);
  for (const Branch branch : branches) {
    if (branch != own) sum.summed.emplace(branch, g[branch.carrier_of(g.me)]);
  }
  sum.of({0, g.size}).store(x.out(g.me)).takes_rounds(1, g.level);
  if (branches.size() > 1 && std::ssize(branches) < g.size) plan.takes_rounds(1, Level::cache);
}

}  // namespace ringlet
