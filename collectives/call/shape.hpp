// What each collective's buffers hold.
#pragma once

#include <ringlet/types.hpp>

namespace ringlet {

struct Shape {
  enum Cut : std::uint8_t {
    unused,
    whole,     ///< One array, which the plan may cut into blocks.
    own,       ///< This rank's block.
    per_rank,  ///< A block for each rank.
  };
  enum Rooted : std::uint8_t { no_root, from_root, to_root };

  Cut input;
  Cut output;
  Collective family;  ///< The collective whose algorithms run it.
  bool reduces = false;
  Rooted rooted = no_root;
  bool listed = false;  ///< Its blocks are given by a Layout.

  Cut input_on(int rank, int root) const {
    return rooted == from_root && rank != root ? unused : input;
  }
  Cut output_on(int rank, int root) const {
    return rooted == to_root && rank != root ? unused : output;
  }
};

inline constexpr std::size_t kCollectives = static_cast<std::size_t>(Collective::receive) + 1;

inline const Shape& shape_of(Collective collective) {
  using enum Collective;
  using enum Shape::Cut;
  using enum Shape::Rooted;
  // In the order of the enumeration. A barrier is an allreduce of nothing.
  static constexpr Shape kShapes[kCollectives] = {
      {whole, whole, allreduce, true},
      {whole, whole, allreduce, true},
      {whole, whole, reduce, true, to_root},
      {whole, whole, broadcast, false, from_root},
      {own, per_rank, all_gather},
      {own, per_rank, all_gather, false, no_root, true},
      {per_rank, own, reduce_scatter, true},
      {per_rank, own, reduce_scatter, true, no_root, true},
      {per_rank, per_rank, all_to_all},
      {per_rank, per_rank, all_to_all, false, no_root, true},
      {own, per_rank, gather, false, to_root},
      {own, per_rank, gather, false, to_root, true},
      {per_rank, own, scatter, false, from_root},
      {per_rank, own, scatter, false, from_root, true},
      {whole, whole, permute},
      {whole, unused, send},
      {unused, whole, receive},
  };
  return kShapes[static_cast<std::size_t>(collective)];
}

inline bool takes_codec(Collective collective) {
  const Shape& shape = shape_of(collective);
  return collective == Collective::broadcast ||
         (shape.rooted == Shape::no_root && collective != Collective::barrier &&
          collective < Collective::permute);
}

inline bool is_tagged(Collective collective) {
  return collective == Collective::send || collective == Collective::receive;
}

}  // namespace ringlet
