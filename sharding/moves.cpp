#include "sharding/moves.hpp"

#include <algorithm>

namespace ringlet::sharding {
namespace {

class MoveList {
 public:
  MoveList(const Sharding& from, const TensorShape& shape)
      : from_(from), mesh_(from.mesh()), shape_(shape) {}

  /// Moves in which a replicating axis starts to split a dimension.
  void add_slices(const Axes& unused) {
    for (const int axis : unused) {
      for (std::size_t d = 0; d < shape_.size(); ++d) {
        Splits splits = from_.spec();
        splits[d].push_back(axis);
        add(Move::slice, {}, splits, from_.partial());
      }
    }
  }

  /// The dimensions from `d` on give up any number of their last axes.
  void add_gathers(Splits splits, Axes gathered, std::size_t d) {
    if (d == splits.size()) {
      if (!gathered.empty()) add(Move::all_gather, gathered, splits, from_.partial());
      return;
    }
    add_gathers(splits, gathered, d + 1);
    while (!splits[d].empty() && gathered.size() < kMostAtOnce) {
      gathered.push_back(splits[d].back());
      splits[d].pop_back();
      add_gathers(splits, gathered, d + 1);
    }
  }

  /// The last axes of one dimension pass to another.
  void add_all_to_alls() {
    for (std::size_t giver = 0; giver < shape_.size(); ++giver) {
      const Axes& axes = from_.spec()[giver];
      for (auto first = axes.begin(); first != axes.end(); ++first) {
        for (std::size_t taker = 0; taker < shape_.size(); ++taker) {
          if (taker == giver) continue;
          Splits splits = from_.spec();
          splits[giver].resize(first - axes.begin());
          splits[taker].insert(splits[taker].end(), first, axes.end());
          add(Move::all_to_all, Axes(first, axes.end()), splits, from_.partial());
        }
      }
    }
  }

  void add_reductions(const Axes& summed) {
    Axes kept = from_.partial();
    for (const int axis : summed) std::erase(kept, axis);
    add(Move::allreduce, summed, from_.spec(), kept);
    if (summed.size() <= kMostAtOnce) add_scatters(from_.spec(), summed, kept, 0);
  }

  /// Two axes trade places, where that leaves the tiles as they are.
  void add_permutes() {
    const Axes whole = axes_besides(mesh_, from_.partial());
    for (auto a = whole.begin(); a != whole.end(); ++a) {
      for (auto b = a + 1; b != whole.end(); ++b) {
        Splits splits = from_.spec();
        bool same_tiles = true;
        for (Axes& axes : splits) {
          const int tiles = size_along(mesh_, axes);
          for (int& axis : axes) axis = axis == *a ? *b : axis == *b ? *a : axis;
          same_tiles = same_tiles && size_along(mesh_, axes) == tiles;
        }
        if (same_tiles && splits != from_.spec()) add(Move::permute, {}, splits, from_.partial());
      }
    }
  }

  std::vector<Move> take() { return std::move(moves_); }

 private:
  /// The most axes in one gather or scatter. This bounds the list of moves on meshes of many axes.
  static constexpr std::size_t kMostAtOnce = 3;

  /// The summed axes from `next` on take any place after the dimensions' own.
  void add_scatters(const Splits& splits, const Axes& summed, const Axes& kept, std::size_t next) {
    if (next == summed.size()) return add(Move::reduce_scatter, summed, splits, kept);
    for (std::size_t d = 0; d < splits.size(); ++d) {
      if (shape_[d] == 1) continue;
      for (auto at = std::ssize(from_.spec()[d]); at <= std::ssize(splits[d]); ++at) {
        Splits more = splits;
        more[d].insert(more[d].begin() + at, summed[next]);
        add_scatters(more, summed, kept, next + 1);
      }
    }
  }

  /// Whether each coarse tile consists of exactly its own fine tiles. With XLA's rule for uneven
  /// lengths, that may not hold.
  bool nests(std::size_t length, std::size_t coarse, std::size_t fine) const {
    const auto each = [&](std::size_t tiles) { return (length + tiles - 1) / tiles; };
    return from_.uneven() == Uneven::dtensor || coarse == 1 ||
           each(coarse) == each(fine) * (fine / coarse);
  }

  void add(Move::Kind kind, Axes axes, const Splits& splits, const Axes& partial) {
    for (std::size_t d = 0; d < splits.size(); ++d) {
      const int before = size_along(mesh_, from_.spec()[d]);
      const int after = size_along(mesh_, splits[d]);
      if (!nests(shape_[d], std::min(before, after), std::max(before, after))) return;
    }
    std::ranges::sort(axes);
    moves_.push_back(
        {kind, std::move(axes), make_sharding(mesh_, splits, partial, from_.uneven())});
  }

  const Sharding& from_;
  const Mesh& mesh_;
  const TensorShape& shape_;
  std::vector<Move> moves_;
};

}  // namespace

std::vector<Move> moves_from(const Sharding& from, const TensorShape& shape, const Axes& summed) {
  Axes unused = axes_besides(from.mesh(), used_axes(from));
  std::erase_if(unused, [&](int axis) { return from.mesh().shape()[axis] == 1; });
  MoveList list(from, shape);
  if (!summed.empty()) list.add_reductions(summed);
  list.add_slices(unused);
  list.add_gathers(from.spec(), {}, 0);
  list.add_all_to_alls();
  list.add_permutes();
  return list.take();
}

}  // namespace ringlet::sharding
