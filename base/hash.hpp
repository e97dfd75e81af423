// Digests that all ranks compute alike. They detect accidents, not attacks.
#pragma once

#include <cstdint>

namespace ringlet {

/// Folds a value into a digest. The order of values matters.
constexpr std::uint64_t mix(std::uint64_t digest, std::uint64_t value) {
  std::uint64_t x = (digest * 0x9e3779b97f4a7c15) + value + 1;
  x = (x ^ (x >> 32)) * 0xd6e8feb86659fd93;
  return x ^ (x >> 32);
}

/// Not zero, and in practice unlike any other.
std::uint64_t random_id();

}  // namespace ringlet
