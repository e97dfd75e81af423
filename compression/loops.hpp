// The vectorised loops of all codecs. They check nothing, expect the default floating-point mode,
// and give the same bits on every CPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace ringlet {

/// A float's bits without the sign. They order as absolute values do, with NaNs above infinity.
using Magnitude = std::uint32_t;
inline constexpr Magnitude kInfinite = 0x7f800000;

struct CastLoops {
  void (*widen)(const std::byte* items, std::span<float> values);
  void (*widen_add)(const std::byte* items, std::span<float> values, float factor);
  void (*narrow)(std::span<const float> values, std::byte* items);
};

struct CodecLoops {
  CastLoops f32, bf16, f16;
  Magnitude (*peak)(std::span<const float> values);
};

/// The best that this CPU runs.
const CodecLoops& codec_loops();

}  // namespace ringlet
