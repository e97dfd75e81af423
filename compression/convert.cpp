#include "compression/convert.hpp"

#include <cstring>

#include "compression/default_mode.hpp"
#include "compression/loops.hpp"

namespace ringlet {
namespace {

const CastLoops& cast_loops(DataType type) {
  const CodecLoops& loops = codec_loops();
  if (type == DataType::f32) return loops.f32;
  return type == DataType::bf16 ? loops.bf16 : loops.f16;
}

bool is_done(const std::byte* items, DataType type, std::span<const float> values) {
  return values.empty() || (type == DataType::f32 && items == std::as_bytes(values).data());
}

}  // namespace

void widen(const std::byte* items, DataType type, std::span<float> values) {
  if (is_done(items, type, values)) return;
  const DefaultFloatMode mode;
  if (type == DataType::f32) {
    std::memmove(values.data(), items, values.size_bytes());
  } else {
    cast_loops(type).widen(items, values);
  }
}

void widen_add(const std::byte* items, DataType type, std::span<float> values, float factor) {
  const DefaultFloatMode mode;
  cast_loops(type).widen_add(items, values, factor);
}

void narrow(std::span<const float> values, DataType type, std::byte* items) {
  if (is_done(items, type, values)) return;
  const DefaultFloatMode mode;
  if (type == DataType::f32) {
    std::memmove(items, values.data(), values.size_bytes());
  } else {
    cast_loops(type).narrow(values, items);
  }
}

bool all_finite(std::span<const float> values) { return codec_loops().peak(values) < kInfinite; }

}  // namespace ringlet
