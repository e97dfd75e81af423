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

/// For the values from `offset` on: mix(seed_at(seed, offset), i) equals mix(seed, offset + i).
constexpr std::uint64_t seed_at(std::uint64_t seed, std::uint64_t offset) {
  return seed + offset * 0xf1de83e19937733d;  // The inverse of the digest's factor in mix.
}

/// A random id that is not zero, and in practice unique.
std::uint64_t random_id();

}  // namespace ringlet
