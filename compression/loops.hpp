// The vectorised loops of all codecs. They check nothing, expect the default floating-point mode,
// and give the same bits on every CPU.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

namespace ringlet {

/// A float's bits without the sign. They order as absolute values do, with NaNs above infinity.
using Magnitude = std::uint32_t;
inline constexpr Magnitude kInfinite = 0x7f800000;

inline Magnitude magnitude_of(float value) { return std::bit_cast<Magnitude>(value) & 0x7fffffff; }

/// The most steps that a code of this width holds, on either side of zero.
constexpr int most_steps(int bits) { return (1 << (bits - 1)) - 1; }

struct CastLoops {
  void (*widen)(const std::byte* items, std::span<float> values);
  void (*widen_add)(const std::byte* items, std::span<float> values, float factor);
  void (*narrow)(std::span<const float> values, std::byte* items);
};

/// Between values and whole numbers of steps. Values are finite, and the step is above zero and
/// large enough for them.
struct QuantiserLoops {
  using Round = void(std::span<const float> values, float step, std::byte* codes,
                     std::uint32_t key);
  Round* round_nearest;  ///< It ignores the key.
  Round* round_randomly;
  void (*expand)(const std::byte* codes, float step, std::span<float> values);
  void (*expand_add)(const std::byte* codes, float step, std::span<float> values);
};

struct CodecLoops {
  CastLoops f32, bf16, f16;
  QuantiserLoops int4, int8, int16;
  Magnitude (*peak)(std::span<const float> values);
  /// The largest error of rounding to the nearest step.
  Magnitude (*peak_error)(std::span<const float> values, float step);
  /// Lists the indices whose magnitude is `least` or more, and returns their number. The output
  /// needs room for every index.
  std::size_t (*find)(std::span<const float> values, Magnitude least, std::uint32_t* places);
};

/// The loops for the best instruction set that this CPU has.
const CodecLoops& codec_loops();

}  // namespace ringlet
