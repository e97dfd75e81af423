#include "sharding/pieces.hpp"

#include <algorithm>

namespace ringlet::sharding {
namespace {

/// Among equally near holders, `turn` chooses, so that they share the work.
const Shard& nearest_holder(const std::vector<Shard>& holders, int device, std::size_t turn,
                            std::span<const Place> places) {
  const auto distance = [&](const Shard& holder) {
    if (holder.device == device) return 0;
    if (places[holder.device] == places[device]) return 1;
    return places[holder.device].slice == places[device].slice ? 2 : 3;
  };
  int least = 4;
  std::size_t equals = 1;
  for (const Shard& holder : holders) {
    const int far = distance(holder);
    if (far == 0) return holder;
    if (far <= least) equals = far < least ? 1 : equals + 1;
    least = std::min(least, far);
  }
  turn %= equals;
  return *std::ranges::find_if(
      holders, [&](const Shard& holder) { return distance(holder) == least && turn-- == 0; });
}

/// Calls `visit` with the number of each tile that `box` overlaps, having put the overlap in
/// `piece`. The dimensions before `d` are settled, and make the number `tile`.
template <class Visit>
void for_each_overlap(const Shards& shards, const Box& box, std::size_t d, std::size_t tile,
                      Box& piece, const Visit& visit) {
  if (d == box.size()) return visit(tile);
  const std::vector<Interval>& cuts = shards.cuts[d];
  auto cut = std::ranges::upper_bound(cuts, box[d].start, {}, &Interval::stop);
  for (; cut != cuts.end() && cut->start < box[d].stop; ++cut) {
    piece[d] = overlap(*cut, box[d]);
    if (piece[d].size() == 0) continue;
    for_each_overlap(shards, box, d + 1, tile * cuts.size() + (cut - cuts.begin()), piece, visit);
  }
}

}  // namespace

std::vector<Place> places_in(const Cluster& cluster) {
  std::vector<Place> places(cluster.size());
  for (int rank = 0; rank < cluster.size(); ++rank) {
    places[rank] = {cluster.slice_of(rank), cluster.host_of(rank)};
  }
  return places;
}

Shards::Shards(const Sharding& layout, const TensorShape& shape)
    : terms(size_along(layout.mesh(), layout.partial())), cuts(shape.size()) {
  for (std::size_t d = 0; d < shape.size(); ++d) {
    for (int tile = 0; tile < size_along(layout.mesh(), layout.spec()[d]); ++tile) {
      cuts[d].push_back(tile_interval(layout, d, shape[d], tile));
    }
  }
  for (const std::vector<int>& group : layout.replication_groups()) {
    const int term = static_cast<int>(holders.size() % terms);
    const Box box = layout.slice(shape, group.front());
    holders.emplace_back();
    for (const int device : group) holders.back().push_back({device, term, box});
  }
}

void for_each_piece(const Shards& from, const Shards& to, std::span<const Place> places,
                    const PieceVisitor& visit) {
  Box piece(from.cuts.size());
  std::vector<std::size_t> turns(from.holders.size());
  for (const std::vector<Shard>& group : to.holders) {
    for (const Shard& shard : group) {
      if (shard.term >= from.terms) continue;
      for_each_overlap(from, shard.box, 0, 0, piece, [&](std::size_t tile) {
        const std::size_t held = tile * from.terms + shard.term;
        const Shard& holder = nearest_holder(from.holders[held], shard.device, turns[held], places);
        if (holder.device != shard.device) ++turns[held];
        visit(holder, shard, piece);
      });
    }
  }
}

}  // namespace ringlet::sharding
