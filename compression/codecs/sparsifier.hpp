// The built-in sparse codecs. The sparse allreduce takes their entries without a payload between.
#pragma once

#include <ringlet/codec.hpp>

#include <algorithm>

#include "compression/entries.hpp"

namespace ringlet {

class Sparsifier : public Codec {
 public:
  /// What a payload would decode to, for at most kLongestSparse values.
  virtual Entries select(std::span<const float> values, std::uint64_t seed) const = 0;
  /// The most entries that it keeps of so many values, or of a sum of its selections.
  virtual std::size_t most_kept(std::size_t count) const = 0;
  /// Whether the seed alone decides the indices. They then come in no order.
  virtual bool follows_seed() const { return false; }

  void decode(std::span<const std::byte> payload, std::span<float> values,
              std::uint64_t seed) const final {
    const Entries entries = unpack(payload, values.size(), seed);
    std::ranges::fill(values, 0);
    for (const Entry& entry : entries) values[entry.index] = entry.value;
  }
  void decode_add(std::span<const std::byte> payload, std::span<float> values,
                  std::uint64_t seed) const final {
    for (const Entry& entry : unpack(payload, values.size(), seed)) {
      values[entry.index] = plus(values[entry.index], entry.value);
    }
  }

 private:
  virtual Entries unpack(std::span<const std::byte> payload, std::size_t count,
                         std::uint64_t seed) const = 0;
};

/// The parameter `ratio`. It counts in billionths, so that 7% of 100 is 7 and not just above.
class KeptShare {
 public:
  explicit KeptShare(CodecParameters& parameters)
      : billionths_(std::llround(parameters.number("ratio", 0.01, 1e-9, 1) * kBillion)) {}

  double ratio() const { return static_cast<double>(billionths_) / kBillion; }
  /// Rounded up.
  std::size_t of(std::size_t count) const {
    return count / kBillion * billionths_ +
           (count % kBillion * billionths_ + kBillion - 1) / kBillion;
  }

 private:
  static constexpr std::size_t kBillion = 1'000'000'000;
  std::size_t billionths_;
};

}  // namespace ringlet
