// int16, int8, int4 and dynamic. Each block of values becomes its step, a float, and for each value
// a whole number of steps. A block that is not finite has NaN for its step.
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/hash.hpp"
#include "compression/codecs/codecs.hpp"
#include "compression/loops.hpp"

namespace ringlet {
namespace {

/// Blocks of one width.
class BlockFormat {
 public:
  BlockFormat(int bits, const CodecLoops& loops)
      : bits_(bits),
        most_(static_cast<float>(most_steps(bits))),
        loops_(bits == 4 ? loops.int4 : (bits == 8 ? loops.int8 : loops.int16)) {}

  std::size_t bytes(std::size_t count) const { return sizeof(float) + (count * bits_ + 7) / 8; }

  float step_for(Magnitude peak) const {
    if (peak >= kInfinite) return std::numeric_limits<float>::quiet_NaN();
    const float step = std::bit_cast<float>(peak) / most_;
    // A subnormal quotient may have been rounded far down, and the largest ones up to an overflow.
    if (peak != 0 && step < std::numeric_limits<float>::min()) return std::nextafter(step, 1.0F);
    return std::isinf(step * most_) ? std::nextafter(step, 0.0F) : step;
  }

  /// Rounds stochastically if there is a key.
  void write(std::span<const float> block, float step, std::byte* out,
             std::optional<std::uint32_t> key = {}) const {
    std::memcpy(out, &step, sizeof step);
    std::byte* codes = out + sizeof step;
    if (!(step > 0)) {
      std::memset(codes, 0, bytes(block.size()) - sizeof step);
    } else {
      (key ? loops_.round_randomly : loops_.round_nearest)(block, step, codes, key.value_or(0));
    }
  }

  void read(const std::byte* in, std::span<float> block, bool add) const {
    std::uint32_t bits = 0;
    std::memcpy(&bits, in, sizeof bits);
    if (bits >= kInfinite && bits != std::bit_cast<std::uint32_t>(step_for(kInfinite))) {
      fail_payload("a block's step is impossible");
    }
    (add ? loops_.expand_add : loops_.expand)(in + sizeof bits, std::bit_cast<float>(bits), block);
  }

 private:
  int bits_;
  float most_;
  const QuantiserLoops& loops_;
};

/// What the two codecs below share.
class BlockCodec : public BuiltInCodec {
 protected:
  explicit BlockCodec(CodecParameters& parameters)
      : block_(whole_number(parameters, "block", 128, 2, 1 << 16)) {}

  double ratio_of(std::size_t block_bytes) const {
    return static_cast<double>(block_bytes) / static_cast<double>(block_ * sizeof(float));
  }

  std::size_t block_;
};

class Quantiser final : public BlockCodec {
 public:
  Quantiser(int bits, CodecParameters& parameters) : BlockCodec(parameters), bits_(bits) {
    static constexpr std::array<std::string_view, 2> kRoundings{"nearest", "stochastic"};
    stochastic_ = parameters.choice("rounding", kRoundings) == 1;
  }

  CodecTraits traits() const override {
    return {.ratio = ratio_of(max_bytes(block_)),
            .encode_picoseconds = stochastic_ ? 90U : 40U,
            .decode_picoseconds = 25,
            .block = block_};
  }

  std::size_t max_bytes(std::size_t count) const override {
    const BlockFormat format(bits_, codec_loops());
    const std::size_t rest = count % block_;
    return count / block_ * format.bytes(block_) + (rest == 0 ? 0 : format.bytes(rest));
  }

  std::size_t encode(std::span<const float> values, std::byte* payload,
                     std::uint64_t seed) const override {
    const CodecLoops& loops = codec_loops();
    const BlockFormat format(bits_, loops);
    const auto step_at = [&](std::size_t at) {
      return at < values.size() ? format.step_for(loops.peak(block_at(values, at, block_))) : 0;
    };
    std::byte* out = payload;
    float next_step = step_at(0);
    for (std::size_t at = 0; at < values.size(); at += block_) {
      // Computing a block's step has a long latency, so it is done one block ahead.
      const float step = std::exchange(next_step, step_at(at + block_));
      const auto block = block_at(values, at, block_);
      std::optional<std::uint32_t> key;
      if (stochastic_) key = mix(seed, at);  // With seed_at, it is the same in any tile.
      format.write(block, step, out, key);
      out += format.bytes(block.size());
    }
    return out - payload;
  }

 private:
  void read(Bytes payload, std::span<float> values, std::uint64_t /*seed*/,
            bool add) const override {
    expect_bytes(payload, max_bytes(values.size()));
    const BlockFormat format(bits_, codec_loops());
    const std::byte* in = payload.data();
    for (std::size_t at = 0; at < values.size(); at += block_) {
      const auto block = block_at(values, at, block_);
      format.read(in, block, add);
      in += format.bytes(block.size());
    }
  }

  int bits_;
  bool stochastic_;
};

/// Each block begins with a byte that gives its width. At 32 bits, the floats follow as they are.
class DynamicQuantiser final : public BlockCodec {
 public:
  explicit DynamicQuantiser(CodecParameters& parameters)
      : BlockCodec(parameters), bound_(parameters.number("error", 1e-4, 0, 1e38)) {}

  CodecTraits traits() const override {
    return {.ratio = ratio_of(1 + sizeof(float) + block_),
            .encode_picoseconds = 120,
            .decode_picoseconds = 25,
            .block = block_};
  }

  /// A block of one or two values is longer with a step than without.
  std::size_t max_bytes(std::size_t count) const override {
    return count * sizeof(float) + (count + block_ - 1) / block_ * 3;
  }

  std::size_t encode(std::span<const float> values, std::byte* payload,
                     std::uint64_t /*seed*/) const override {
    const CodecLoops& loops = codec_loops();
    std::size_t bytes = 0;
    for (std::size_t at = 0; at < values.size(); at += block_) {
      bytes += write(loops, block_at(values, at, block_), payload + bytes);
    }
    return bytes;
  }

 private:
  std::size_t write(const CodecLoops& loops, std::span<const float> block, std::byte* out) const {
    const Magnitude peak = loops.peak(block);
    for (int bits = 4; bits <= 16 && peak < kInfinite; bits *= 2) {
      const BlockFormat format(bits, loops);
      const float step = format.step_for(peak);
      if (peak != 0 && std::bit_cast<float>(loops.peak_error(block, step)) > bound_) continue;
      *out = static_cast<std::byte>(bits);
      format.write(block, step, out + 1);
      return 1 + format.bytes(block.size());
    }
    *out = std::byte{32};
    loops.f32.narrow(block, out + 1);
    return 1 + block.size_bytes();
  }

  void read(Bytes payload, std::span<float> values, std::uint64_t /*seed*/,
            bool add) const override {
    const CodecLoops& loops = codec_loops();
    const auto take = [&](std::size_t bytes) {
      if (bytes > payload.size()) fail_payload("it is cut short");
      return std::exchange(payload, payload.subspan(bytes)).data();
    };
    for (std::size_t at = 0; at < values.size(); at += block_) {
      const auto block = block_at(values, at, block_);
      const int bits = std::to_integer<int>(*take(1));
      if (bits == 4 || bits == 8 || bits == 16) {
        const BlockFormat format(bits, loops);
        format.read(take(format.bytes(block.size())), block, add);
      } else if (bits != 32) {
        fail_payload("a block's width is impossible");
      } else if (add) {
        loops.f32.widen_add(take(block.size_bytes()), block, 1);
      } else {
        loops.f32.widen(take(block.size_bytes()), block);
      }
    }
    if (!payload.empty()) fail_payload("it is too long");
  }

  double bound_;
};

}  // namespace

std::unique_ptr<Codec> make_quantiser(int bits, CodecParameters& parameters) {
  return std::make_unique<Quantiser>(bits, parameters);
}

std::unique_ptr<Codec> make_dynamic(CodecParameters& parameters) {
  return std::make_unique<DynamicQuantiser>(parameters);
}

}  // namespace ringlet
