// int2 and blocktopk. A value becomes its sign, and one of two magnitudes that are fitted to its
// block. Evenly spaced steps would turn the small values beside an outlier into large ones, and
// error feedback would then diverge.
#include <array>
#include <cmath>
#include <cstring>

#include "compression/array_loops.hpp"
#include "compression/codecs/codecs.hpp"
#include "compression/convert.hpp"
#include "compression/select.hpp"

namespace ringlet {
namespace {

/// The large magnitude as bf16, and the small one in 255ths of it. A NaN marks a block that is not
/// finite.
class TwoLevels {
 public:
  static constexpr std::size_t kBytes = 3;

  /// Two iterations of Lloyd's algorithm, starting from the split that suits Gaussian values.
  explicit TwoLevels(std::span<const float> values) {
    const Magnitude peak_bits = codec_loops().peak(values);
    if (peak_bits >= kInfinite) large_ = kNotFinite;
    if (peak_bits >= kInfinite || peak_bits == 0) return;
    const auto peak = std::bit_cast<float>(peak_bits);
    const auto tally = array_loops().tally;
    const auto count = static_cast<float>(values.size());
    float split = 1.23F * static_cast<float>(tally(values, peak, 0).sum) / count, small = 0,
          large = 0;
    for (int turn = 0; turn < 2; ++turn) {
      const auto [sum, large_sum, large_count] =
          tally(values, peak, std::min(static_cast<int>(split) + 1, 32767));
      large = static_cast<float>(large_sum) / static_cast<float>(large_count);
      small = static_cast<float>(sum - large_sum) /
              std::max(count - static_cast<float>(large_count), 1.0F);
      split = (small + large) / 2;
    }
    large_ = std::min((magnitude_of(large / 32767 * peak) + 0x8000) >> 16, 0x7f7fU);
    small_ = static_cast<std::uint8_t>(std::lrint(255 * small / large));
  }

  explicit TwoLevels(const std::byte* bytes) : small_(std::to_integer<std::uint8_t>(bytes[2])) {
    std::memcpy(&large_, bytes, sizeof large_);
    if (large_ > 0x7f7f && large_ != kNotFinite) fail_payload("a block's levels are impossible");
  }

  void write(std::byte* bytes) const {
    std::memcpy(bytes, &large_, sizeof large_);
    bytes[2] = std::byte{small_};
  }

  bool is_finite() const { return large_ != kNotFinite; }
  float large() const { return std::bit_cast<float>(Magnitude{large_} << 16); }
  float small() const { return large() * (static_cast<float>(small_) / 255); }
  Magnitude least_large() const { return std::max(magnitude_of(small() / 2 + large() / 2), 1U); }

 private:
  static constexpr std::uint16_t kNotFinite = 0x7fc0;
  std::uint16_t large_ = 0;
  std::uint8_t small_ = 0;
};

/// Blocks whose length in bytes follows from their number of values.
class FixedBlocks : public BuiltInCodec {
 public:
  explicit FixedBlocks(std::size_t block) : block_(block) {}

  CodecTraits traits() const override {
    return {.ratio =
                static_cast<double>(bytes_of(block_)) / static_cast<double>(block_ * sizeof(float)),
            .encode_picoseconds = 340,
            .decode_picoseconds = 130,
            .block = block_};
  }
  std::size_t max_bytes(std::size_t count) const final {
    return count / block_ * bytes_of(block_) + (count % block_ == 0 ? 0 : bytes_of(count % block_));
  }
  std::size_t encode(std::span<const float> values, std::byte* payload,
                     std::uint64_t /*seed*/) const final {
    const std::size_t stride = bytes_of(block_);
    for (std::size_t at = 0; at < values.size(); at += block_, payload += stride)
      write_block(block_at(values, at, block_), payload);
    return max_bytes(values.size());
  }

 private:
  virtual std::size_t bytes_of(std::size_t count) const = 0;
  virtual void write_block(std::span<const float> block, std::byte* out) const = 0;
  virtual void read_block(const TwoLevels& levels, const std::byte* codes, std::span<float> block,
                          bool add) const = 0;

  void read(Bytes payload, std::span<float> values, std::uint64_t /*seed*/, bool add) const final {
    expect_bytes(payload, max_bytes(values.size()));
    const std::size_t stride = bytes_of(block_);
    const std::byte* in = payload.data();
    for (std::size_t at = 0; at < values.size(); at += block_, in += stride) {
      const auto block = block_at(values, at, block_);
      if (const TwoLevels levels(in); levels.is_finite()) {
        read_block(levels, in + TwoLevels::kBytes, block, add);
      } else {
        std::ranges::fill(block, std::numeric_limits<float>::quiet_NaN());
      }
    }
  }

  std::size_t block_;
};

class Int2 final : public FixedBlocks {
 public:
  static constexpr std::size_t kLongestBlock = 4096;
  using FixedBlocks::FixedBlocks;

 private:
  std::size_t bytes_of(std::size_t count) const override {
    return TwoLevels::kBytes + (count + 3) / 4;
  }

  void write_block(std::span<const float> block, std::byte* out) const override {
    const TwoLevels levels(block);
    levels.write(out);
    array_loops().write_two_bits(block, levels.least_large(), out + TwoLevels::kBytes);
  }

  void read_block(const TwoLevels& levels, const std::byte* codes, std::span<float> block,
                  bool add) const override {
    std::array<float, kLongestBlock> terms;
    array_loops().read_two_bits(codes, levels.small(), levels.large(),
                                add ? std::span(terms).first(block.size()) : block);
    if (add) codec_loops().f32.widen_add(std::as_bytes(std::span(terms)).data(), block, 1);
  }
};

/// The indices are in Elias-Fano code. Each entry has its two bits and the low bits of its index.
/// In the bit vector that follows, entry i sets the bit at i plus the high bits of its index.
class BlockTopK final : public FixedBlocks {
 public:
  explicit BlockTopK(std::size_t keep) : FixedBlocks(kTopBlock), keep_(keep) {}

 private:
  struct Format {
    Format(std::size_t keep, std::size_t count)
        : entries((keep * count + kTopBlock - 1) / kTopBlock),
          low_bits(std::bit_width(count / entries) - 1),
          row(entries * (2 + low_bits)),
          end(row + entries + ((count - 1) >> low_bits)) {}
    std::size_t bytes() const { return (end + 7) / 8; }
    std::size_t entries, low_bits, row, end;
  };
  using Bits = std::array<std::byte, kMostKept + sizeof(std::uint32_t)>;

  static std::uint32_t bits_at(const Bits& bits, std::size_t at) {
    std::uint32_t word = 0;
    std::memcpy(&word, &bits[at / 8], sizeof word);
    return word >> (at % 8);
  }
  static void set_bits(Bits& bits, std::size_t at, std::uint32_t value) {
    const std::uint32_t word = bits_at(bits, at - at % 8) | value << (at % 8);
    std::memcpy(&bits[at / 8], &word, sizeof word);
  }

  std::size_t bytes_of(std::size_t count) const override {
    return TwoLevels::kBytes + Format(keep_, count).bytes();
  }

  void write_block(std::span<const float> block, std::byte* out) const override {
    const Format format(keep_, block.size());
    const Entries entries = top_of(block, format.entries);
    std::array<float, kMostKept> values;
    std::ranges::transform(entries, values.begin(), &Entry::value);
    const TwoLevels levels({values.data(), entries.size()});
    const Magnitude least = levels.least_large();
    Bits bits{};
    for (std::size_t i = 0; const auto [place, value] : entries) {
      const std::uint32_t low = place & ((1U << format.low_bits) - 1);
      set_bits(bits, i * (2 + format.low_bits),
               low << 2 | (std::signbit(value) ? 2 : 0) | (magnitude_of(value) >= least ? 1 : 0));
      set_bits(bits, format.row + i++ + (place >> format.low_bits), 1);
    }
    levels.write(out);
    std::memcpy(out + TwoLevels::kBytes, bits.data(), format.bytes());
  }

  void read_block(const TwoLevels& levels, const std::byte* codes, std::span<float> block,
                  bool add) const override {
    const Format format(keep_, block.size());
    const std::array values = {levels.small(), levels.large(), -levels.small(), -levels.large()};
    Bits bits{};
    std::memcpy(bits.data(), codes, format.bytes());
    if (!add) std::ranges::fill(block, 0);
    for (std::size_t at = format.row, i = 0, least = 0; at < format.end; ++at) {
      if (bits_at(bits, at) % 2 == 0) continue;
      if (i == format.entries) fail_payload("it has too many entries");
      const std::uint32_t code =
          bits_at(bits, i * (2 + format.low_bits)) & ((4U << format.low_bits) - 1);
      const std::size_t place = (at - format.row - i++) << format.low_bits | code >> 2;
      if (place < least || place >= block.size()) fail_payload("an index is out of place");
      block[place] = plus(block[place], values[code % 4]);
      least = place + 1;
    }
  }

  std::size_t keep_;
};

}  // namespace

std::unique_ptr<Codec> make_int2(CodecParameters& parameters) {
  return std::make_unique<Int2>(whole_number(parameters, "block", 128, 2, Int2::kLongestBlock));
}

std::unique_ptr<Codec> make_block_topk(std::size_t keep) {
  return std::make_unique<BlockTopK>(keep);
}

}  // namespace ringlet
