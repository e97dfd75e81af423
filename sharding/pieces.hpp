// The direct way between two layouts: each device fetches every piece from its nearest holder.
#pragma once

#include <functional>

#include "sharding/boxes.hpp"

namespace ringlet::sharding {

struct Place {
  int slice = 0;
  int host = 0;
  auto operator<=>(const Place&) const = default;
};

/// Each rank's place.
std::vector<Place> places_in(const Cluster& cluster);

/// A tensor in a layout, worked out for every device.
struct Shards {
  Shards(const Sharding& layout, const TensorShape& shape);

  struct Shard {
    int device;
    int term;  ///< The device's index along the partial axes.
    Box box;
  };
  int terms;
  std::vector<std::vector<Interval>> cuts;  ///< Each dimension's tiles.
  /// The devices that hold each shard. Shards are in row-major order over tiles and then terms.
  std::vector<std::vector<Shard>> holders;
};

using Shard = Shards::Shard;
using PieceVisitor = std::function<void(const Shard& from, const Shard& to, const Box& piece)>;

/// Visits each non-empty piece, including those that stay on their device. At most one piece goes
/// from one device to another. Partial sums move term to term, so `to` must have as many terms as
/// `from`. If only `to` is partial, its first term gets the data and the others nothing.
void for_each_piece(const Shards& from, const Shards& to, std::span<const Place> places,
                    const PieceVisitor& visit);

}  // namespace ringlet::sharding
