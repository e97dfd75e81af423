// The built-in sparse codecs. The sparse allreduce takes their entries directly, with no payload.
#pragma once

#include <algorithm>

#include "compression/codecs/codecs.hpp"
#include "compression/entries.hpp"

namespace ringlet {

class Sparsifier : public BuiltInCodec {
 public:
  /// What a payload would decode to, for at most kLongestSparse values.
  virtual Entries select(std::span<const float> values, std::uint64_t seed) const = 0;
  /// The most entries that the codec keeps of `count` values, or of a sum of its selections.
  virtual std::size_t most_kept(std::size_t count) const { return count; }
  /// Whether the seed alone decides the indices. They then come in no order.
  virtual bool follows_seed() const { return false; }
  /// A variant for calls that encode tile by tile, whose choice does not depend on the tiles' size.
  virtual std::unique_ptr<Codec> for_tiles() const { return nullptr; }

 private:
  virtual Entries unpack(Bytes payload, std::size_t count, std::uint64_t seed) const = 0;

  void read(Bytes payload, std::span<float> values, std::uint64_t seed, bool add) const final {
    const Entries entries = unpack(payload, values.size(), seed);
    if (!add) std::ranges::fill(values, 0);
    for (const auto [index, value] : entries)
      values[index] = add ? plus(values[index], value) : value;
  }
};

/// The parameter `ratio`. It counts in billionths, so that 7% of 100 is 7 and not just above.
class KeptShare {
 public:
  explicit KeptShare(CodecParameters& parameters)
      : billionths_(std::llround(parameters.number("ratio", 0.01, 1e-9, 1) * kBillion)) {}

  double ratio() const { return static_cast<double>(billionths_) / kBillion; }
  /// The longest vector of which at most `kept` values are kept.
  std::size_t values_for(std::size_t kept) const { return kept * kBillion / billionths_; }
  /// How many of `count` values are kept, rounded up.
  std::size_t of(std::size_t count) const {
    return count / kBillion * billionths_ +
           (count % kBillion * billionths_ + kBillion - 1) / kBillion;
  }

 private:
  static constexpr std::size_t kBillion = 1'000'000'000;
  std::size_t billionths_;
};

}  // namespace ringlet
