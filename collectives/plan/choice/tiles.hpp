// The part of the tile size that does not depend on a rank's caches or free memory. The cost model
// uses only this part, because the choice of algorithm, and so a result's bits, must not depend on
// them either.
#pragma once

#include <bit>

#include "collectives/call/shape.hpp"
#include "topology/topology.hpp"

namespace ringlet {

inline constexpr int kMaxLanes = 4;
inline constexpr std::size_t kUsualMessage = std::size_t{128} << 10;

inline int lanes_on(const Topology& topology) {
  return topology.hosts().size() > 1 ? kMaxLanes : 2;
}

/// The most bytes in a tile. `bytes` is the size of the whole buffer, or of one rank's block.
inline std::size_t tile_for(Collective collective, std::uint64_t bytes, const Topology& topology) {
  // A lane may hold a tile for every rank, so large communicators take smaller ones.
  constexpr std::size_t kLaneBytes = std::size_t{2} << 20;
  const std::size_t tile =
      std::max(std::bit_floor(kLaneBytes / topology.size()), std::size_t{8} << 10);
  const Shape& shape = shape_of(collective);
  if (shape.rooted == Shape::no_root || shape.listed) return tile;
  // In a one-way flow such as broadcast, a rank idles until the first tile comes. That time grows
  // with the tile, and the messages' overhead with their number, so the best tile grows with the
  // square root of the size.
  const int overhead = topology.hosts().size() > 1 ? 14 : 11;  // A message's, as log2 of bytes.
  const int size = std::bit_width(bytes);
  return std::min(tile, std::size_t{1} << std::max(overhead + 3, (size + overhead) / 2));
}

}  // namespace ringlet
