#include "collectives/catalog.hpp"

#include <ringlet/ringlet.hpp>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "collectives/algorithms/algorithms.hpp"
#include "collectives/shape.hpp"

namespace ringlet {
namespace {

template <Stage* first, Stage* second, Place::Area between = Place::output>
void then(Plan& plan, const Group& g, const Blocks& x) {
  first(plan, g, x.writing(between));
  second(plan, g, x.reading(between));
}

Group everyone(const Task& task) {
  return {task.topology.order_from(task.root), task.rank, task.topology};
}

template <Stage* stage>
void one_block(Plan& plan, const Task& task) {
  stage(plan, everyone(task), {{0}});
}

template <Stage* stage>
void block_per_rank(Plan& plan, const Task& task) {
  const Group g = everyone(task);
  plan.blocks = g.size;
  stage(plan, g, {g.ranks});
}

template <auto composition, Stage* between>
void by_host(Plan& plan, const Task& task) {
  composition(plan, Hierarchy(task.topology, task.rank, task.root), between);
}

template <Stage* between>
void scatter_by_rail(Plan& plan, const Task& task) {
  plan.blocks = task.topology.size();
  hierarchical_reduce_scatter(plan, Hierarchy(task.topology, task.rank, 0), between);
}

template <Stage* between, Place::Area from = Place::input>
void gather_by_rail(Plan& plan, const Task& task) {
  plan.blocks = task.topology.size();
  hierarchical_all_gather(plan, Hierarchy(task.topology, task.rank, 0), from, between);
}

template <Stage* first, Stage* second>
void by_rail(Plan& plan, const Task& task) {
  scatter_by_rail<first>(plan, task);
  gather_by_rail<second, Place::output>(plan, task);
}

void direct_permute(Plan& plan, const Task& task) {
  const Blocks x{{0}};
  if (task.to == task.rank) return void(plan.take(x.in(0)).store(x.out(0)));
  if (task.to != kNobody) plan.take(x.in(0)).send({task.to});
  (task.from == kNobody ? plan.zeros() : plan.take(Rank{task.from})).store(x.out(0));
}

constexpr Stage* tree_allreduce = then<tree_reduce, tree_broadcast>;

// Sorted by collective.
constexpr Algorithm kAlgorithms[] = {
    {Collective::allreduce, "one_shot", one_block<one_shot_allreduce>},
    {Collective::allreduce, "direct",
     block_per_rank<then<direct_reduce_scatter, direct_all_gather>>},
    {Collective::allreduce, "ring", block_per_rank<then<ring_reduce_scatter, ring_all_gather>>},
    {Collective::allreduce, "tree", one_block<tree_allreduce>},
    {Collective::allreduce, "doubling", one_block<doubling_allreduce>},
    {Collective::allreduce, "hierarchical_direct",
     by_rail<direct_reduce_scatter, direct_all_gather>},
    {Collective::allreduce, "hierarchical_ring", by_rail<ring_reduce_scatter, ring_all_gather>},
    {Collective::allreduce, "hierarchical_tree", by_host<leaders_allreduce, tree_allreduce>},
    {Collective::allreduce, "hierarchical_doubling",
     by_host<leaders_allreduce, doubling_allreduce>},

    {Collective::reduce, "one_shot", one_block<one_shot_reduce>},
    {Collective::reduce, "direct",
     block_per_rank<then<direct_reduce_scatter, direct_gather, Place::scratch>>},
    {Collective::reduce, "ring", one_block<ring_reduce>},
    {Collective::reduce, "tree", one_block<tree_reduce>},
    {Collective::reduce, "hierarchical_ring", by_host<leaders_reduce, ring_reduce>},
    {Collective::reduce, "hierarchical_tree", by_host<leaders_reduce, tree_reduce>},

    {Collective::broadcast, "one_shot", one_block<one_shot_broadcast>},
    {Collective::broadcast, "ring", one_block<ring_broadcast>},
    {Collective::broadcast, "tree", one_block<tree_broadcast>},
    {Collective::broadcast, "hierarchical_ring", by_host<leaders_broadcast, ring_broadcast>},
    {Collective::broadcast, "hierarchical_tree", by_host<leaders_broadcast, tree_broadcast>},

    {Collective::all_gather, "direct", block_per_rank<direct_all_gather>},
    {Collective::all_gather, "ring", block_per_rank<ring_all_gather>},
    {Collective::all_gather, "hierarchical_direct", gather_by_rail<direct_all_gather>},
    {Collective::all_gather, "hierarchical_ring", gather_by_rail<ring_all_gather>},

    {Collective::reduce_scatter, "direct", block_per_rank<direct_reduce_scatter>},
    {Collective::reduce_scatter, "ring", block_per_rank<ring_reduce_scatter>},
    {Collective::reduce_scatter, "hierarchical_direct", scatter_by_rail<direct_reduce_scatter>},
    {Collective::reduce_scatter, "hierarchical_ring", scatter_by_rail<ring_reduce_scatter>},

    {Collective::all_to_all, "direct", block_per_rank<direct_all_to_all>},
    {Collective::all_to_all, "pairwise", block_per_rank<pairwise_all_to_all>},

    {Collective::gather, "direct", block_per_rank<direct_gather>},
    {Collective::scatter, "direct", block_per_rank<direct_scatter>},
    {Collective::permute, "direct", direct_permute},
};

}  // namespace

Plan Algorithm::plan(const Task& task) const {
  Plan plan;
  if (task.topology.size() == 1 && family != Collective::permute) {
    plan.take(Place{Place::input}).store({Place::output});
  } else {
    write(plan, task);
  }
  plan.finish(shape_of(family).reduces);
  const auto is_remote = [&](int peer) { return task.is_remote(peer); };
  plan.leaves_host = std::ranges::any_of(plan.steps, [&](const Step& step) {
    return std::ranges::any_of(step.sends, is_remote) ||
           std::ranges::any_of(step.sources, is_remote, &Source::peer);
  });
  return plan;
}

std::span<const Algorithm> algorithms_for(Collective collective) {
  if (static_cast<std::size_t>(collective) >= kCollectives) return {};
  const Collective family = shape_of(collective).family;
  return {std::ranges::lower_bound(kAlgorithms, family, {}, &Algorithm::family),
          std::ranges::upper_bound(kAlgorithms, family, {}, &Algorithm::family)};
}

std::vector<std::string_view> algorithms(Collective collective) {
  std::vector<std::string_view> names;
  for (const Algorithm& algorithm : algorithms_for(collective)) names.push_back(algorithm.name);
  return names;
}

const Algorithm& algorithm_named(Collective collective, std::string_view name) {
  const auto candidates = algorithms_for(collective);
  const auto exact = std::ranges::find(candidates, name, &Algorithm::name);
  if (exact != candidates.end()) return *exact;
  return candidates[parse_choice(name, algorithms(collective), "algorithm")];
}

}  // namespace ringlet
