#include "compression/select.hpp"

#include <algorithm>
#include <array>

#include "base/hash.hpp"

namespace ringlet {
namespace {

/// The k-th largest magnitude, and how many that equal it are among the k largest.
struct Cutoff {
  Magnitude magnitude;
  std::size_t ties;
};

/// Radix selection, a byte at a time from the top. Unlike comparing, it has no branch to
/// mispredict.
Cutoff cutoff_of(std::vector<Magnitude> sizes, std::size_t k) {
  for (int shift = 24; shift >= 0; shift -= 8) {
    std::array<std::uint32_t, 256> counts{};
    for (const Magnitude size : sizes) ++counts[(size >> shift) & 0xff];
    std::uint32_t digit = 0xff;
    while (counts[digit] < k) k -= counts[digit--];
    std::size_t kept = 0;
    for (const Magnitude size : sizes) {
      sizes[kept] = size;
      kept += ((size >> shift) & 0xff) == digit ? 1 : 0;
    }
    sizes.resize(kept);
  }
  return {sizes[0], k};
}

/// From a sample: a magnitude that k values very likely reach, and not many more.
Magnitude likely_floor(std::span<const float> values, std::size_t k) {
  const std::size_t stride = std::max<std::size_t>(64, values.size() / 8192);
  std::vector<Magnitude> sample(values.size() / stride);
  const std::size_t expected = k / stride + 1;
  const auto rank = expected + 3 * static_cast<std::size_t>(std::sqrt(expected));
  if (rank > sample.size()) return 1;
  for (std::size_t i = 0; i < sample.size(); ++i) {
    // Sample a random place in each stride, so as not to follow one column of a matrix.
    sample[i] = magnitude_of(values[i * stride + ((mix(i, 0) >> 32) * stride >> 32)]);
  }
  return std::max<Magnitude>(cutoff_of(std::move(sample), rank).magnitude, 1);
}

}  // namespace

Entries at_least(std::span<const float> values, Magnitude least, std::size_t expected) {
  check_sparse_length(values.size());
  Entries entries;
  entries.reserve(expected);
  const auto find = codec_loops().find;
  std::array<std::uint32_t, 4096> places;
  for (std::size_t at = 0; at < values.size(); at += places.size()) {
    const auto part = values.subspan(at, std::min(places.size(), values.size() - at));
    const std::size_t found = find(part, least, places.data());
    entries.resize(entries.size() + found);
    const std::span<Entry> added = std::span(entries).last(found);
    for (std::size_t i = 0; i < found; ++i) {
      added[i] = {static_cast<std::uint32_t>(at + places[i]), part[places[i]]};
    }
  }
  return entries;
}

Entries top_of(std::span<const float> values, std::size_t k) {
  const Magnitude least = likely_floor(values, k);
  Entries entries = at_least(values, least, std::min(2 * k, values.size()));
  if (entries.size() < k && least > 1) entries = at_least(values, 1);
  keep_top(entries, k);
  return entries;
}

void keep_top(Entries& entries, std::size_t k) {
  if (entries.size() <= k) return;
  std::vector<Magnitude> sizes(entries.size());
  std::ranges::transform(entries, sizes.begin(), magnitude_of, &Entry::value);
  Cutoff cutoff = cutoff_of(std::move(sizes), k);
  std::size_t kept = 0;
  for (const Entry entry : entries) {
    const Magnitude size = magnitude_of(entry.value);
    entries[kept] = entry;
    kept += size > cutoff.magnitude ? 1 : 0;
    if (size == cutoff.magnitude && cutoff.ties > 0) --cutoff.ties, ++kept;
  }
  entries.resize(kept);
}

}  // namespace ringlet
