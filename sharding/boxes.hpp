// The geometry of shards.
#pragma once

#include "sharding/axes.hpp"

namespace ringlet::sharding {

/// No tensor has more elements, so sizes in bytes never overflow.
inline constexpr std::size_t kMostElements = std::size_t{1} << 52;

/// Refuses a shape that is too large.
std::size_t count_elements(const TensorShape& shape);
/// Refuses a shape that is too large, or has a different number of dimensions than the spec.
void check_shape(const Sharding& sharding, const TensorShape& shape);

/// The interval of a dimension that tile number `tile` covers.
Interval tile_interval(const Sharding& sharding, std::size_t dimension, std::size_t length,
                       int tile);
/// The first tile's box. No other tile is larger.
Box largest_box(const Sharding& sharding, const TensorShape& shape);

std::size_t volume(const Box& box);
Interval overlap(Interval a, Interval b);
Box overlap(const Box& a, const Box& b);
/// How many of `part`'s elements are contiguous in the row-major array `whole`.
std::size_t run_length(const Box& part, const Box& whole);

}  // namespace ringlet::sharding
