// Converts between f32 and arrays of f32, bf16 or f16, at any alignment and in any floating-point
// mode. Every NaN that is converted or added becomes the canonical NaN.
#pragma once

#include <ringlet/types.hpp>

#include <span>

namespace ringlet {

constexpr bool is_compressible(DataType type) {
  return type == DataType::f32 || type == DataType::bf16 || type == DataType::f16;
}

void widen(const std::byte* items, DataType type, std::span<float> values);
/// values += factor * items. The product is rounded before the sum.
void widen_add(const std::byte* items, DataType type, std::span<float> values, float factor = 1);
/// Rounds to nearest even.
void narrow(std::span<const float> values, DataType type, std::byte* items);

bool all_finite(std::span<const float> values);

}  // namespace ringlet
