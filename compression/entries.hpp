// Sparse vectors, in memory and as payloads.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

namespace ringlet {

struct Entry {
  std::uint32_t index;
  float value;
};

/// By rising index, unless said otherwise.
using Entries = std::vector<Entry>;

/// The length of the longest vector that entries can describe.
inline constexpr std::size_t kLongestSparse = std::numeric_limits<std::uint32_t>::max();
/// Throws if a vector is longer than kLongestSparse.
void check_sparse_length(std::size_t count);

/// The sum, with any NaN made canonical.
inline float plus(float a, float b) {
  return std::isnan(a + b) ? std::numeric_limits<float>::quiet_NaN() : a + b;
}

/// Adds one or more vectors, in an order that depends only on their number.
Entries sum_of(std::vector<Entries> vectors);

/// A payload is the number of entries and the entries, or, where that is no shorter, a mark and all
/// `count` values.
std::size_t packed_bytes(std::size_t entries, std::size_t count);
std::size_t pack_entries(const Entries& entries, std::size_t count, std::byte* payload);
/// Throws if the payload is damaged.
Entries unpack_entries(std::span<const std::byte> payload, std::size_t count);

}  // namespace ringlet
