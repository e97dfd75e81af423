// randomk keeps values at places that follow from the seed, so the payload is the values alone.
// It chooses from the whole tensor, or in tiles from each run of about max(100, 1 / ratio) values.
#include <array>
#include <cstring>

#include "base/hash.hpp"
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
            .decode_picoseconds = 20 + placing,
            .block = run_ == kLongestSparse ? 1 : run_};
  }
  std::size_t most_kept(std::size_t count) const override {
    return count / run_ * share_.of(run_) + share_.of(count % run_);
  }
  bool follows_seed() const override { return true; }
  std::unique_ptr<Codec> for_tiles() const override {
    auto tiled = std::make_unique<RandomK>(*this);
    tiled->run_ = share_.values_for(share_.of(100));
    return tiled;
  }
  std::size_t max_bytes(std::size_t count) const override {
    return most_kept(count) * sizeof(float);
  }

  Entries select(std::span<const float> values, std::uint64_t seed) const override {
    Entries entries = places(values.size(), seed);
    for (Entry& entry : entries) entry.value = plus(values[entry.index] * entry.value, 0);
    if (all_finite(values)) return entries;
    for (std::size_t at = 0; at < values.size(); at += run_) {
      if (all_finite(values.subspan(at, std::min(run_, values.size() - at)))) continue;
      entries[most_kept(at)].value = std::numeric_limits<float>::quiet_NaN();
    }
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
  Entries unpack(Bytes payload, std::size_t count, std::uint64_t seed) const override {
    expect_bytes(payload, max_bytes(count));
    Entries entries = places(count, seed);
    for (std::size_t i = 0; i < entries.size(); ++i) {
      std::memcpy(&entries[i].value, &payload[i * sizeof(float)], sizeof(float));
    }
    return entries;
  }

  /// Cuts each run into k nearly equal stretches, rotates them by a random distance, and picks one
  /// index in each. So the indices are distinct, and each is taken with probability k / length. An
  /// entry's value is its scaling factor.
  Entries places(std::size_t count, std::uint64_t seed) const {
    check_sparse_length(count);
    Entries entries;
    entries.reserve(most_kept(count));
    for (std::size_t at = 0; at < count; at += run_) {
      const std::size_t length = std::min(run_, count - at);
      const std::size_t k = share_.of(length);
      const std::uint64_t key = mix(seed_at(seed, at), length);
      const float factor = scaled_ ? static_cast<float>(length) / static_cast<float>(k) : 1;
      std::size_t start = mix(key, k) % length;
      for (std::size_t i = 0; i < k; ++i) {
        const std::size_t width = length / k + (i < length % k ? 1 : 0);
        const std::size_t place = start + ((mix(key, i) >> 32) * width >> 32);
        entries.push_back({static_cast<std::uint32_t>(at + place % length), factor});
        start += width;
      }
    }
    return entries;
  }

  KeptShare share_;
  bool scaled_;
  std::size_t run_ = kLongestSparse;  ///< Indices are chosen within runs of this many values.
};

}  // namespace

std::unique_ptr<Codec> make_randomk(CodecParameters& parameters) {
  return std::make_unique<RandomK>(parameters);
}

}  // namespace ringlet
