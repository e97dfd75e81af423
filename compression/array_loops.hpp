// More loops of the codecs, under the rules of loops.hpp. These are plain C++, which the compiler
// vectorises for each CPU. Their sums have a fixed order, so the width of a vector changes no bit.
#pragma once

#include "compression/loops.hpp"

namespace ringlet {

/// Sums of magnitudes, in whole 32767ths of the largest one.
struct SizeTally {
  std::int32_t sum = 0;
  std::int32_t large_sum = 0;
  std::int32_t large_count = 0;
};

struct ArrayLoops {
  /// Takes up to 65536 finite values, and a peak above zero. Large values are those from `least`
  /// up.
  SizeTally (*tally)(std::span<const float> values, float peak, std::int32_t least);
  /// A value's two bits say whether it is negative, and whether its magnitude is `least` or more.
  void (*write_two_bits)(std::span<const float> values, Magnitude least, std::byte* codes);
  void (*read_two_bits)(const std::byte* codes, float small, float large, std::span<float> values);

  /// Multiplies each value by `factor` or its negative, chosen pseudo-randomly from `key`.
  void (*flip_signs)(std::span<float> values, std::uint32_t key, float factor);
  /// The unscaled Hadamard transform. The length is a power of two, and `spare` has that length
  /// too.
  void (*transform)(std::span<float> values, float* spare);

  /// Plane i has byte i of each of `count` items, whose width is 1, 2, 4 or 8.
  void (*split_planes)(const std::byte* items, std::size_t count, std::size_t width,
                       std::byte* planes);
  void (*join_planes)(const std::byte* planes, std::size_t count, std::size_t width,
                      std::byte* items);

  float (*dot)(std::span<const float> a, const float* b);
  /// a += factor * b
  void (*add_multiple)(std::span<float> a, float factor, const float* b);
};

const ArrayLoops& array_loops();

}  // namespace ringlet
