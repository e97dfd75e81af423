#include "sharding/router.hpp"

#include <algorithm>
#include <limits>
#include <queue>

#include "sharding/moves.hpp"

namespace ringlet::sharding {
namespace {

/// A search stops when the number of moves that it has tried, times the mesh's size, reaches this
/// budget. It then takes the best path so far. Only meshes of many axes or devices come near.
constexpr std::size_t kSearchEffort = 1 << 19;
constexpr std::size_t kLeastEffortOfMove = 32;

/// The partial axes that must be summed on the way. An exchange can move a partial sum term for
/// term, or turn a whole tensor into terms, but cannot otherwise change the number of terms.
Axes axes_to_sum(const Sharding& from, const Sharding& to) {
  Axes summed = from.partial();
  if (from.mesh() == to.mesh() && std::ranges::includes(summed, to.partial())) {
    for (const int axis : to.partial()) std::erase(summed, axis);
  }
  return summed;
}

}  // namespace

int Router::node_of(const Sharding& layout) {
  const std::size_t mesh = std::ranges::find(meshes_, layout.mesh()) - meshes_.begin();
  if (mesh == meshes_.size()) meshes_.push_back(layout.mesh());
  const auto [entry, added] = numbers_.try_emplace(
      {mesh, layout.uneven(), layout.spec(), layout.partial()}, static_cast<int>(nodes_.size()));
  if (added) nodes_.push_back({layout});
  return entry->second;
}

const ExchangePrice& Router::exchange(int from, int to) {
  Node& start = nodes_[from];
  if (!start.exchanges.contains(to)) {
    for (Node* node : {&start, &nodes_[to]}) {
      if (!node->shards) node->shards.emplace(node->layout, shape_);
    }
    start.exchanges[to] = prices_.of_exchange(*start.shards, *nodes_[to].shards, type_);
  }
  return start.exchanges[to];
}

const std::vector<Router::Edge>& Router::edges_from(int node, const Axes& summed) {
  Node& start = nodes_[node];
  const auto [entry, added] = start.edges.try_emplace(summed);
  if (!added) return entry->second;
  for (const Move& move : moves_from(start.layout, shape_, summed)) {
    Edge& edge = entry->second.emplace_back(Edge{move.kind, move.axes, node_of(move.result)});
    if (move.kind == Move::permute) {
      edge.kind = exchange(node, edge.to).kind;
      edge.seconds = exchange(node, edge.to).seconds;
    } else {
      edge.seconds =
          prices_.of_move(move.kind, move.axes, start.layout, move.result, shape_, type_);
    }
  }
  return entry->second;
}

/// Where an exchange may lead. On another mesh, replicas may each fetch a part and then gather.
std::vector<int> Router::landings_for(const Sharding& from, const Sharding& to) {
  std::vector<int> landings = {node_of(to)};
  if (from.mesh() == to.mesh()) return landings;
  const Axes unused = axes_besides(to.mesh(), used_axes(to));
  for (std::size_t d = 0; d < shape_.size(); ++d) {
    Splits splits = to.spec();
    splits[d].insert(splits[d].end(), unused.begin(), unused.end());
    landings.push_back(
        node_of(simplified(make_sharding(to.mesh(), splits, to.partial(), to.uneven()))));
  }
  return landings;
}

std::vector<Move> Router::route(const Sharding& from, const Sharding& to) {
  const Sharding first = simplified(from);
  const Sharding last = simplified(to);
  const int source = node_of(first);
  const int target = node_of(last);
  if (source == target || count_elements(shape_) == 0) return {};
  if (from.mesh() != to.mesh() && exchange(source, target).changes_nothing) return {};
  const Axes summed = axes_to_sum(first, last);
  const std::vector<int> landings = landings_for(first, last);

  struct Visit {
    double seconds = std::numeric_limits<double>::infinity();
    int previous = 0;
    Edge edge;
  };
  // A stop is a state of the search: a node, and whether the partial axes are still to be summed.
  const auto stop_at = [](int node, bool owes_sum) { return node * 2 + (owes_sum ? 1 : 0); };
  const int origin = stop_at(source, !summed.empty());
  const int goal = stop_at(target, false);
  std::map<int, Visit> visits;
  std::priority_queue<std::pair<double, int>, std::vector<std::pair<double, int>>, std::greater<>>
      queue;
  visits[origin].seconds = 0;
  queue.emplace(0, origin);

  const std::size_t effort_of_move = std::max<std::size_t>(from.mesh().size(), kLeastEffortOfMove);
  std::size_t effort = 0;
  while (queue.top().second != goal) {
    const double seconds = queue.top().first;
    const int stop = queue.top().second;
    queue.pop();
    if (seconds > visits[stop].seconds) continue;
    const int node = stop / 2;
    const bool owes_sum = stop % 2 == 1;
    const bool just_summed = !owes_sum && visits[stop].previous % 2 == 1;
    if (effort > kSearchEffort && (!just_summed || visits.contains(goal))) continue;

    const auto relax = [&](const Edge& edge) {
      const bool sums = edge.kind == Move::allreduce || edge.kind == Move::reduce_scatter;
      const int next = stop_at(edge.to, owes_sum && !sums);
      if (seconds + edge.seconds >= visits[next].seconds) return;
      visits[next] = {seconds + edge.seconds, stop, edge};
      queue.emplace(seconds + edge.seconds, next);
    };
    const std::vector<Edge>& edges = edges_from(node, owes_sum ? summed : Axes{});
    effort += edges.size() * effort_of_move;
    for (const Edge& edge : edges) relax(edge);

    // An exchange reaches any layout in one move, so only a sum is worth doing before it. If one
    // collective reaches the same layout, the collective is used instead.
    if (owes_sum || (stop != origin && !just_summed)) continue;
    for (const int landing : landings) {
      if (std::ranges::count(edges, landing, &Edge::to) > 0) continue;
      const ExchangePrice& price = exchange(node, landing);
      relax({price.kind, {}, landing, price.seconds});
    }
  }

  std::vector<Move> moves;
  for (int stop = goal; stop != origin; stop = visits[stop].previous) {
    const Edge& edge = visits[stop].edge;
    moves.push_back(
        {edge.kind, edge.axes, stop == goal ? to : nodes_[edge.to].layout, edge.seconds});
  }
  std::ranges::reverse(moves);
  const bool only_slices = std::ranges::count(moves, Move::slice, &Move::kind) == std::ssize(moves);
  if (only_slices && exchange(source, target).changes_nothing) return {};
  return moves;
}

}  // namespace ringlet::sharding
