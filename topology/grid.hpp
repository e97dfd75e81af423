// The hosts of a slice as a mesh, or as a torus where axes wrap around.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace ringlet {

inline constexpr int kAxes = 3;
using Coordinates = std::array<int, kAxes>;

struct Grid {
  int size() const { return shape[0] * shape[1] * shape[2]; }
  /// Hosts count along the first axis first.
  Coordinates coordinates_of(int number) const {
    return {number % shape[0], number / shape[0] % shape[1], number / shape[0] / shape[1]};
  }
  /// The signed hops along each axis, on the shortest way.
  Coordinates route(Coordinates from, Coordinates to) const;
  /// Each point's position on a ring through all of them. If the points fill a box that has a ring
  /// of single hops, the result is such a ring.
  std::vector<int> ring_through(std::span<const Coordinates> points) const;

  Coordinates shape = {1, 1, 1};
  std::array<bool, kAxes> wraps{};
  /// Picoseconds for a KiB on one link. Zero where the grid says only who is near whom.
  std::array<std::uint64_t, kAxes> wire{};
};

}  // namespace ringlet
