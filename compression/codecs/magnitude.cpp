// topk and threshold keep the large values, and send them as packed entries.
#include "compression/codecs/sparsifier.hpp"
#include "compression/select.hpp"

namespace ringlet {
namespace {

class ByMagnitude : public Sparsifier {
 public:
  std::size_t max_bytes(std::size_t count) const final {
    return packed_bytes(most_kept(count), count);
  }
  std::size_t encode(std::span<const float> values, std::byte* payload,
                     std::uint64_t seed) const final {
    return pack_entries(select(values, seed), values.size(), payload);
  }

 private:
  Entries unpack(Bytes payload, std::size_t count, std::uint64_t /*seed*/) const final {
    return unpack_entries(payload, count);
  }
};

class TopK final : public ByMagnitude {
 public:
  explicit TopK(CodecParameters& parameters) : share_(parameters) {}

  CodecTraits traits() const override {
    return {.sparse = true,
            .ratio = std::min(2 * share_.ratio(), 1.0),
            .encode_picoseconds = 60 + static_cast<std::uint32_t>(share_.of(3000)),
            .decode_picoseconds = 20 + static_cast<std::uint32_t>(share_.of(500))};
  }
  std::size_t most_kept(std::size_t count) const override { return share_.of(count); }
  Entries select(std::span<const float> values, std::uint64_t /*seed*/) const override {
    return top_of(values, most_kept(values.size()));
  }

 private:
  KeptShare share_;
};

class Threshold final : public ByMagnitude {
 public:
  explicit Threshold(CodecParameters& parameters) {
    const double tau = parameters.number("tau", 1e-3, 0, 1e38);
    // Round tau to the nearest float, so that a value given by the same literal is kept.
    least_ = std::max<Magnitude>(magnitude_of(static_cast<float>(tau)), 1);
  }

  CodecTraits traits() const override {
    return {.sparse = true, .ratio = 0.1, .encode_picoseconds = 80, .decode_picoseconds = 40};
  }
  Entries select(std::span<const float> values, std::uint64_t /*seed*/) const override {
    return at_least(values, least_);
  }

 private:
  Magnitude least_;
};

}  // namespace

std::unique_ptr<Codec> make_topk(CodecParameters& parameters) {
  return std::make_unique<TopK>(parameters);
}

std::unique_ptr<Codec> make_threshold(CodecParameters& parameters) {
  return std::make_unique<Threshold>(parameters);
}

}  // namespace ringlet
