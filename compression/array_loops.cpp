// Highway includes this file once for each target.
#include "compression/array_loops.hpp"

#include <cstring>

#include "kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compression/array_loops.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ringlet::HWY_NAMESPACE {
namespace {

using Byte = std::uint8_t;

SizeTally tally(std::span<const float> values, float peak, std::int32_t least) {
  std::int32_t sum = 0, large_sum = 0, large_count = 0;
  for (const float value : values) {
    const auto size = static_cast<std::int32_t>(__builtin_fabsf(value) / peak * 32767);
    const std::int32_t is_large = size >= least ? -1 : 0;
    sum += size;
    large_sum += size & is_large;
    large_count -= is_large;
  }
  return {sum, large_sum, large_count};
}

// Of 4q values, byte i holds the values i, q + i, 2q + i and 3q + i. Any others share a last byte.

void write_two_bits(std::span<const float> values, Magnitude least, std::byte* codes) {
  const float* __restrict from = values.data();
  auto* __restrict to = reinterpret_cast<Byte*>(codes);
  const auto code = [=](std::size_t at) HWY_ATTR {
    const auto bits = __builtin_bit_cast(std::uint32_t, from[at]);
    return (bits >> 31 << 1) | ((least - 1 - (bits & 0x7fffffff)) >> 31);
  };
  const std::size_t q = values.size() / 4;
  for (std::size_t i = 0; i < q; ++i)
    to[i] = code(i) | code(q + i) << 2 | code(2 * q + i) << 4 | code(3 * q + i) << 6;
  if (values.size() % 4 != 0) to[q] = 0;
  for (std::size_t at = 4 * q; at < values.size(); ++at) to[q] |= code(at) << (2 * (at % 4));
}

void read_two_bits(const std::byte* codes, float small, float large, std::span<float> values) {
  const auto* __restrict from = reinterpret_cast<const Byte*>(codes);
  float* __restrict to = values.data();
  const auto low = __builtin_bit_cast(std::uint32_t, small);
  const auto rise = __builtin_bit_cast(std::uint32_t, large) - low;
  const auto value = [=](std::uint32_t code) HWY_ATTR {
    return __builtin_bit_cast(float, (low + (rise & -(code & 1))) | (code & 2) << 30);
  };
  const std::size_t q = values.size() / 4;
  for (std::size_t part = 0; part < 4; ++part) {
    for (std::size_t i = 0; i < q; ++i)
      to[part * q + i] = value(std::uint32_t{from[i]} >> (2 * part));
  }
  for (std::size_t at = 4 * q; at < values.size(); ++at) to[at] = value(from[q] >> (2 * (at % 4)));
}

void flip_signs(std::span<float> values, std::uint32_t key, float factor) {
  const auto bits = __builtin_bit_cast(std::uint32_t, factor);
  const auto count = static_cast<std::uint32_t>(values.size());
  float* const data = values.data();
  for (std::uint32_t i = 0; i < count; ++i) {
    std::uint32_t x = key + i;
    x = (x ^ (x >> 16)) * 0x7feb352d;
    x = (x ^ (x >> 15)) * 0x846ca68b;
    data[i] *= __builtin_bit_cast(float, bits ^ (x & 0x80000000));
  }
}

HWY_INLINE void butterflies(const float* __restrict from, float* __restrict sums,
                            float* __restrict differences, std::size_t pairs) {
  for (std::size_t i = 0; i < pairs; ++i) {
    sums[i] = from[2 * i] + from[2 * i + 1];
    differences[i] = from[2 * i] - from[2 * i + 1];
  }
}

// In Pease's form all stages are one loop, which fills whole vectors.
void transform(std::span<float> values, float* spare) {
  const std::size_t half = values.size() / 2;
  float* from = values.data();
  for (std::size_t stage = 1; stage < values.size(); stage *= 2) {
    float* const to = from == spare ? values.data() : spare;
    butterflies(from, to, to + half, half);
    from = to;
  }
  if (from == spare) std::memcpy(values.data(), spare, values.size_bytes());
}

template <std::size_t kWidth, bool kSplits>
void move_planes(const std::byte* from, std::size_t count, std::byte* to) {
  const auto* __restrict in = reinterpret_cast<const Byte*>(from);
  auto* __restrict out = reinterpret_cast<Byte*>(to);
#ifndef __clang__
#pragma GCC ivdep  // The planes do not overlap.
#endif
  for (std::size_t i = 0; i < count; ++i) {
    for (std::size_t plane = 0; plane < kWidth; ++plane) {
      const std::size_t in_item = i * kWidth + plane, in_plane = plane * count + i;
      out[kSplits ? in_plane : in_item] = in[kSplits ? in_item : in_plane];
    }
  }
}

template <bool kSplits>
void move_planes_of(const std::byte* from, std::size_t count, std::size_t width, std::byte* to) {
  switch (width) {
    case 2: return move_planes<2, kSplits>(from, count, to);
    case 4: return move_planes<4, kSplits>(from, count, to);
    case 8: return move_planes<8, kSplits>(from, count, to);
    default: std::memcpy(to, from, count);
  }
}

float dot(std::span<const float> a, const float* b) {
  constexpr std::size_t kSums = 32;
  float sums[kSums] = {};
  std::size_t at = 0;
  for (; at + kSums <= a.size(); at += kSums) {
#pragma GCC unroll 32
    for (std::size_t i = 0; i < kSums; ++i) sums[i] += a.data()[at + i] * b[at + i];
  }
  for (std::size_t i = 0; i < 8; ++i)
    sums[i] = (sums[i] + sums[8 + i]) + (sums[16 + i] + sums[24 + i]);
  float sum =
      ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]));
  for (; at < a.size(); ++at) sum += a[at] * b[at];
  return sum;
}

void add_multiple(std::span<float> a, float factor, const float* __restrict b) {
  float* __restrict sum = a.data();
  for (std::size_t i = 0; i < a.size(); ++i) sum[i] += factor * b[i];
}

const ArrayLoops* target_array_loops() {
  static constexpr ArrayLoops kLoops{
      tally,       write_two_bits,       read_two_bits,         flip_signs,
      transform,   move_planes_of<true>, move_planes_of<false>, dot,
      add_multiple};
  return &kLoops;
}

}  // namespace
}  // namespace ringlet::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringlet {

HWY_EXPORT(target_array_loops);

const ArrayLoops& array_loops() { return *HWY_DYNAMIC_DISPATCH(target_array_loops)(); }

}  // namespace ringlet
#endif
