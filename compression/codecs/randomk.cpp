// randomk keeps values at places that follow from the seed, so the payload is the values alone.
#include <array>
#include <cstring>

#include "base/hash.hpp"
#include "compression/codecs/codecs.hpp"
#include "compression/codecs/sparsifier.hpp"
#include "compression/convert.hpp"

namespace ringlet {
namespace {

class RandomK final : public Sparsifier {
 public:
  explicit RandomK(CodecParameters& parameters) : share_(parameters) {
    static constexpr std::array<std::string_view, 2> kScalings{"auto", "off"};
    scaled_ = parameters.choice("scaling", kScalings) == 0;
  }

  CodecTraits traits() const override {
    const auto placing = static_cast<std::uint32_t>(share_.of(2000));
    return {.sparse = true,
            .ratio = share_.ratio(),
            .encode_picoseconds = 20 + placing,
            .decode_picoseconds = 20 + placing};
  }
  std::size_t most_kept(std::size_t count) const override { return share_.of(count); }
  bool follows_seed() const override { return true; }
  std::size_t max_bytes(std::size_t count) const override {
    return most_kept(count) * sizeof(float);
  }

  Entries select(std::span<const float> values, std::uint64_t seed) const override {
    Entries entries = places(values.size(), seed);
    if (entries.empty()) return entries;
    const float factor =
        scaled_ ? static_cast<float>(values.size()) / static_cast<float>(entries.size()) : 1;
    for (Entry& entry : entries) entry.value = plus(values[entry.index] * factor, 0);
    if (!all_finite(values)) entries[0].value = std::numeric_limits<float>::quiet_NaN();
    return entries;
  }

  std::size_t encode(std::span<const float> values, std::byte* payload,
                     std::uint64_t seed) const override {
    for (const Entry& entry : select(values, seed)) {
      std::memcpy(payload, &entry.value, sizeof(float));
      payload += sizeof(float);
    }
    return max_bytes(values.size());
  }

 private:
  Entries unpack(std::span<const std::byte> payload, std::size_t count,
                 std::uint64_t seed) const override {
    expect_bytes(payload, max_bytes(count));
    Entries entries = places(count, seed);
    for (std::size_t i = 0; i < entries.size(); ++i) {
      std::memcpy(&entries[i].value, &payload[i * sizeof(float)], sizeof(float));
    }
    return entries;
  }

  /// One place in each of k nearly equal stretches, which are turned by a random distance. So all
  /// differ, and each index is taken with the chance k / count.
  Entries places(std::size_t count, std::uint64_t seed) const {
    if (count > kLongestSparse) {
      fail(ErrorCode::invalid_argument, "it takes at most {} values", kLongestSparse);
    }
    Entries entries(most_kept(count));
    const std::size_t k = entries.size();
    if (k == 0) return entries;
    const std::uint64_t key = mix(seed, count);
    std::size_t start = mix(key, k) % count;
    for (std::size_t i = 0; i < k; ++i) {
      const std::size_t width = count / k + (i < count % k ? 1 : 0);
      const std::size_t place = start + ((mix(key, i) >> 32) * width >> 32);
      entries[i].index = place < count ? place : place - count;
      start += width;
    }
    return entries;
  }

  KeptShare share_;
  bool scaled_;
};

}  // namespace

std::unique_ptr<Codec> make_randomk(CodecParameters& parameters) {
  return std::make_unique<RandomK>(parameters);
}

}  // namespace ringlet
