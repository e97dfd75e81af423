// Rotates each block by random signs and a Hadamard transform before a quantiser sees it, which
// spreads an outlier over its block. A short last block is not rotated.
#include <array>

#include "base/hash.hpp"
#include "compression/array_loops.hpp"
#include "compression/codecs/codecs.hpp"
#include "compression/convert.hpp"

namespace ringlet {
namespace {

class RotatedCodec final : public BuiltInCodec {
 public:
  static constexpr std::size_t kRun = 4096;  // The values that are rotated at a time.

  explicit RotatedCodec(std::unique_ptr<Codec> inner) : inner_(std::move(inner)) {
    if (!std::has_single_bit(block_) || block_ > kRun)
      fail(ErrorCode::invalid_argument, "a rotation needs a block that is a power of two, up to {}",
           kRun);
  }

  CodecTraits traits() const override {
    CodecTraits traits = inner_->traits();
    traits.encode_picoseconds += 350;
    traits.decode_picoseconds += 350;
    return traits;
  }
  std::size_t max_bytes(std::size_t count) const override { return inner_->max_bytes(count); }

  std::size_t encode(std::span<const float> values, std::byte* payload,
                     std::uint64_t seed) const override {
    const ArrayLoops& loops = array_loops();
    std::array<float, kRun> turned, spare;
    for (std::size_t at = 0; at < values.size(); at += kRun) {
      const std::span<float> run(turned.begin(),
                                 std::ranges::copy(block_at(values, at, kRun), turned.begin()).out);
      for (std::size_t first = 0; first + block_ <= run.size(); first += block_) {
        // All of the scale comes first, so that no sum overflows.
        loops.flip_signs(run.subspan(first, block_), mix(seed, at + first) >> 32,
                         1 / static_cast<float>(block_));
        loops.transform(run.subspan(first, block_), spare.data());
      }
      inner_->encode(run, payload + max_bytes(at), seed_at(seed, at));
    }
    return max_bytes(values.size());
  }

 private:
  void read(Bytes payload, std::span<float> values, std::uint64_t seed, bool add) const override {
    expect_bytes(payload, max_bytes(values.size()));
    const ArrayLoops& loops = array_loops();
    std::array<float, kRun> turned, spare;
    for (std::size_t at = 0; at < values.size(); at += kRun) {
      const std::span<float> to = block_at(values, at, kRun),
                             run = std::span(turned).first(to.size());
      inner_->decode(payload.subspan(max_bytes(at), max_bytes(run.size())), run, seed_at(seed, at));
      for (std::size_t first = 0; first + block_ <= run.size(); first += block_) {
        loops.transform(run.subspan(first, block_), spare.data());
        loops.flip_signs(run.subspan(first, block_), mix(seed, at + first) >> 32, 1);
      }
      const std::byte* items = std::as_bytes(run).data();
      add ? widen_add(items, DataType::f32, to) : widen(items, DataType::f32, to);
    }
  }

  std::unique_ptr<Codec> inner_;
  std::size_t block_ = inner_->traits().block;
};

}  // namespace

std::unique_ptr<Codec> with_rotation(std::unique_ptr<Codec> quantiser,
                                     CodecParameters& parameters) {
  static constexpr std::array<std::string_view, 2> kRotations{"none", "hadamard"};
  if (parameters.choice("rotation", kRotations) == 0) return quantiser;
  return std::make_unique<RotatedCodec>(std::move(quantiser));
}

}  // namespace ringlet
