#include "collectives/plan/catalog.hpp"

#include <ringlet/ringlet.hpp>

#include <numeric>

#include "base/error.hpp"
#include "base/text.hpp"
#include "collectives/call/shape.hpp"
#include "collectives/plan/algorithms/algorithms.hpp"

namespace ringlet {
namespace {

template <Stage* first, Stage* second, Place::Area between = Place::output>
void then(Plan& plan, const RankGroup& g, const Blocks& x) {
  first(plan, g, x.writing(between));
  second(plan, g, x.reading(between));
}

std::vector<int> counting_to(int count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

RankGroup everyone(const Task& task) {
  return {task.topology.order_from(task.root), task.rank, task.topology};
}

template <Stage* stage>
void one_block(Plan& plan, const Task& task) {
  stage(plan, everyone(task), {{0}});
}

template <Stage* stage>
void block_per_rank(Plan& plan, const Task& task) {
  const RankGroup g = everyone(task);
  plan.blocks = g.size;
  stage(plan, g, {g.ranks});
}

void scatter_gather(Plan& plan, const Task& task) {
  plan.blocks = task.topology.size() - 1;
  scatter_gather_broadcast(plan, everyone(task), {counting_to(plan.blocks)});
}

using Tiering = Domain (Topology::*)() const;
constexpr Tiering by_host = &Topology::by_host;
constexpr Tiering by_level = &Topology::by_level;
constexpr Tiering by_axis = &Topology::by_axis;

Hierarchy hierarchy(const Task& task, Tiering tiering) {
  return {task.topology, (task.topology.*tiering)(), task.rank, task.root};
}

template <Tiering tiering, Stage* up, Stage* top, Stage* down, int blocks = 1>
void leaders(Plan& plan, const Task& task) {
  plan.blocks = blocks;
  through_leaders(plan, hierarchy(task, tiering), up, top, down);
}

/// With null for `scatter` or `gather`, that half is left out.
void on_rails(Plan& plan, const Hierarchy& h, const std::vector<int>& owners, Stage* scatter,
              Stage* gather) {
  plan.blocks = static_cast<int>(owners.size());
  if (scatter != nullptr) hierarchical_reduce_scatter(plan, h, owners, scatter);
  if (gather != nullptr)
    hierarchical_all_gather(plan, h, owners, gather,
                            scatter != nullptr ? Place::output : Place::input);
}

template <Tiering tiering, Stage* scatter, Stage* gather>
void rails(Plan& plan, const Task& task) {
  on_rails(plan, hierarchy(task, tiering), counting_to(task.topology.size()), scatter, gather);
}

void weighted(Plan& plan, const Task& task) {
  on_rails(plan, hierarchy(task, by_host), weighted_owners(task.topology), direct_reduce_scatter,
           direct_all_gather);
}

void all_to_all_by_host(Plan& plan, const Task& task) {
  plan.blocks = task.topology.size();
  hierarchical_all_to_all(plan, hierarchy(task, by_host));
}

void direct_permute(Plan& plan, const Task& task) {
  const Blocks x{{0}};
  if (task.to == task.rank) return void(plan.take(x.in(0)).store(x.out(0)));
  if (task.to != kNobody) plan.take(x.in(0)).send({task.to});
  (task.from == kNobody ? plan.zeros() : plan.take(Rank{task.from})).store(x.out(0));
}

constexpr Stage* tree_allreduce = then<tree_reduce, tree_broadcast>;

RankGroup in_rank_order(const Task& task) {
  return {counting_to(task.topology.size()), task.rank, task.topology};
}

template <Stage* stage>
void fixed(Plan& plan, const Task& task) {
  stage(plan, in_rank_order(task), {{0}});
}

void fixed_tree_reduce(Plan& plan, const Task& task) {
  const Blocks x{{0}};
  tree_reduce(plan, in_rank_order(task), task.root == 0 ? x : x.writing(Place::scratch));
  if (task.root == 0) return;
  if (task.rank == 0) plan.take(x.scratch(0)).send({task.root});
  if (task.rank == task.root) plan.take(Rank{0}).store(x.out(0));
}

template <Collective family>
void fixed_direct(Plan& plan, const Task& task) {
  const RankGroup g = in_rank_order(task);
  plan.blocks = g.size;
  fixed_reduce_scatter(
      plan, g,
      {g.ranks, Place::input, family == Collective::reduce ? Place::scratch : Place::output});
  if (family == Collective::allreduce)
    hierarchical_all_gather(plan, hierarchy(task, by_host), g.ranks, direct_all_gather,
                            Place::output);
  if (const RankGroup from_root = everyone(task); family == Collective::reduce)
    direct_gather(plan, from_root, {from_root.ranks, Place::scratch});
}

// clang-format off
// Sorted by collective.
constexpr Algorithm kAlgorithms[] = {
    {Collective::allreduce, "one_shot", one_block<one_shot_allreduce>, Algorithm::lossless_only},
    {Collective::allreduce, "direct", block_per_rank<then<direct_reduce_scatter, direct_all_gather>>},
    {Collective::allreduce, "ring", block_per_rank<then<ring_reduce_scatter, ring_all_gather>>},
    {Collective::allreduce, "tree", one_block<tree_allreduce>},
    {Collective::allreduce, "doubling", one_block<doubling_allreduce>, Algorithm::lossless_only},
    {Collective::allreduce, "centralized", one_block<then<one_shot_reduce, one_shot_broadcast>>},
    {Collective::allreduce, "decentralized", one_block<dissemination_allreduce>, Algorithm::lossless_only},
    {Collective::allreduce, "hierarchical", leaders<by_level, one_shot_reduce, one_shot_allreduce, one_shot_broadcast>, Algorithm::lossless_only},
    {Collective::allreduce, "mesh", leaders<by_axis, one_shot_reduce, one_shot_allreduce, one_shot_broadcast>, Algorithm::lossless_only},
    {Collective::allreduce, "hierarchical_tree", leaders<by_level, tree_reduce, tree_allreduce, tree_broadcast>},
    {Collective::allreduce, "hierarchical_doubling", leaders<by_host, tree_reduce, doubling_allreduce, tree_broadcast>, Algorithm::lossless_only},
    {Collective::allreduce, "double_tree", leaders<by_host, tree_reduce, double_tree_allreduce, tree_broadcast, 2>},
    {Collective::allreduce, "hierarchical_direct", rails<by_host, direct_reduce_scatter, direct_all_gather>},
    {Collective::allreduce, "hierarchical_ring", rails<by_host, ring_reduce_scatter, ring_all_gather>},
    {Collective::allreduce, "circulant", rails<by_host, circulant_reduce_scatter, circulant_all_gather>},
    {Collective::allreduce, "nested", rails<by_level, direct_reduce_scatter, direct_all_gather>},
    {Collective::allreduce, "torus", rails<by_axis, ring_reduce_scatter, ring_all_gather>},
    {Collective::allreduce, "weighted", weighted},
    {Collective::allreduce, "fixed_one_shot", fixed<fixed_one_shot_allreduce>, Algorithm::lossless_only, true},
    {Collective::allreduce, "fixed_direct", fixed_direct<Collective::allreduce>, Algorithm::lossless_only, true},
    {Collective::allreduce, "fixed_tree", fixed<tree_allreduce>, Algorithm::lossless_only, true},

    {Collective::reduce, "one_shot", one_block<one_shot_reduce>},
    {Collective::reduce, "direct", block_per_rank<then<direct_reduce_scatter, direct_gather, Place::scratch>>},
    {Collective::reduce, "ring", one_block<ring_reduce>},
    {Collective::reduce, "tree", one_block<tree_reduce>},
    {Collective::reduce, "hierarchical_tree", leaders<by_level, tree_reduce, tree_reduce, nullptr>},
    {Collective::reduce, "pipelined", leaders<by_level, ring_reduce, ring_reduce, nullptr>},
    {Collective::reduce, "fixed_direct", fixed_direct<Collective::reduce>, Algorithm::lossless_only, true},
    {Collective::reduce, "fixed_tree", fixed_tree_reduce, Algorithm::lossless_only, true},

    {Collective::broadcast, "one_shot", one_block<one_shot_broadcast>},
    {Collective::broadcast, "ring", one_block<ring_broadcast>},
    {Collective::broadcast, "tree", one_block<tree_broadcast>},
    {Collective::broadcast, "hierarchical_tree", leaders<by_level, nullptr, tree_broadcast, tree_broadcast>},
    {Collective::broadcast, "pipelined", leaders<by_level, nullptr, ring_broadcast, ring_broadcast>},
    {Collective::broadcast, "scatter_gather", scatter_gather},

    {Collective::all_gather, "direct", block_per_rank<direct_all_gather>},
    {Collective::all_gather, "ring", block_per_rank<ring_all_gather>},
    {Collective::all_gather, "hierarchical_direct", rails<by_host, nullptr, direct_all_gather>},
    {Collective::all_gather, "hierarchical_ring", rails<by_host, nullptr, ring_all_gather>},
    {Collective::all_gather, "circulant", rails<by_host, nullptr, circulant_all_gather>},
    {Collective::all_gather, "nested", rails<by_level, nullptr, direct_all_gather>},
    {Collective::all_gather, "torus", rails<by_axis, nullptr, ring_all_gather>},

    {Collective::reduce_scatter, "direct", block_per_rank<direct_reduce_scatter>},
    {Collective::reduce_scatter, "ring", block_per_rank<ring_reduce_scatter>},
    {Collective::reduce_scatter, "hierarchical_direct", rails<by_host, direct_reduce_scatter, nullptr>},
    {Collective::reduce_scatter, "hierarchical_ring", rails<by_host, ring_reduce_scatter, nullptr>},
    {Collective::reduce_scatter, "circulant", rails<by_host, circulant_reduce_scatter, nullptr>},
    {Collective::reduce_scatter, "nested", rails<by_level, direct_reduce_scatter, nullptr>},
    {Collective::reduce_scatter, "torus", rails<by_axis, ring_reduce_scatter, nullptr>},
    {Collective::reduce_scatter, "fixed_direct", fixed_direct<Collective::reduce_scatter>, Algorithm::lossless_only, true},

    {Collective::all_to_all, "direct", block_per_rank<direct_all_to_all>},
    {Collective::all_to_all, "pairwise", block_per_rank<pairwise_all_to_all>},
    {Collective::all_to_all, "bruck", block_per_rank<bruck_all_to_all>, Algorithm::equal_blocks_only},
    {Collective::all_to_all, "hierarchical", all_to_all_by_host, Algorithm::equal_blocks_only},

    {Collective::gather, "direct", block_per_rank<direct_gather>},
    {Collective::scatter, "direct", block_per_rank<direct_scatter>},
    {Collective::permute, "direct", direct_permute},
};
// clang-format on

// Computes Step::reach. A partial sum crosses only the link that it is sent on, and a block of an
// all-to-all the link to its destination. Any other final value reaches all ranks.
std::optional<Level> reach_of(const Step& step, Collective family, const Task& task) {
  const Topology& topology = task.topology;
  const bool reduces = shape_of(family).reduces;
  const bool reads_input = !step.sources.empty() && step.sources[0].place.area == Place::input;
  const bool passes_on = step.sources.size() == 1 && (step.sources[0].is_message() ||
                                                      step.sources[0].place.area == Place::output);
  if (reduces ? passes_on : !reads_input) return std::nullopt;
  if (step.store.area == Place::output) {
    return step.sends.empty() && !step.read_again ? std::nullopt : std::optional(topology.widest());
  }
  if (step.sends.empty()) return std::nullopt;
  return topology.between(task.rank,
                          family == Collective::all_to_all ? step.shape.block : step.sends[0]);
}

}  // namespace

Plan Algorithm::plan(Task task) const {
  Plan plan;
  if (shape_of(family).rooted == Shape::no_root) task.root = task.topology.order()[0];
  if (task.topology.size() == 1 && family != Collective::permute) {
    plan.take(Place{Place::input}).store({Place::output});
  } else {
    write(plan, task);
  }
  plan.finish(shape_of(family).reduces);
  const auto is_remote = [&](int peer) {
    return peer >= 0 && is_network(task.topology.between(task.rank, peer));
  };
  for (Step& step : plan.steps) {
    step.reach = reach_of(step, family, task);
    plan.leaves_host = plan.leaves_host || std::ranges::any_of(step.sends, is_remote) ||
                       std::ranges::any_of(step.sources, is_remote, &Source::peer);
  }
  return plan;
}

std::span<const Algorithm> algorithms_for(Collective collective) {
  if (static_cast<std::size_t>(collective) >= kCollectives) return {};
  const Shape& shape = shape_of(collective);
  const Algorithm* first =
      std::ranges::lower_bound(kAlgorithms, shape.family, {}, &Algorithm::family);
  const Algorithm* last =
      std::ranges::upper_bound(kAlgorithms, shape.family, {}, &Algorithm::family);
  while (shape.listed && last[-1].limit == Algorithm::equal_blocks_only) --last;
  return {first, last};
}

std::uint8_t number_of(const Algorithm& algorithm) {
  return &algorithm - algorithms_for(algorithm.family).data() + 1;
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
