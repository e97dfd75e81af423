// Lossless coding. Items are split into planes of their first bytes, their second bytes and so on.
// A float's exponent then lies in one plane, which an entropy coder shortens.
#pragma once

#include <ringlet/codec.hpp>

namespace ringlet {

/// `packed` has room for all the bytes. Returns the packed length. If packing would not shorten the
/// bytes, they are copied as they are, so the length alone tells the two forms apart.
std::size_t pack_planes(std::span<const std::byte> items, std::size_t item_size, std::byte* packed);

/// Throws if the bytes are damaged.
void unpack_planes(std::span<const std::byte> packed, std::size_t item_size,
                   std::span<std::byte> items);

/// For codec_named. Calls pack their messages themselves, whatever the type.
class LosslessCodec final : public Codec {
 public:
  CodecTraits traits() const override { return {.ratio = 0.85, .encode_picoseconds = 400}; }
  std::size_t max_bytes(std::size_t count) const override { return count * sizeof(float); }
  std::size_t encode(std::span<const float> values, std::byte* payload,
                     std::uint64_t /*seed*/) const override {
    return pack_planes(std::as_bytes(values), sizeof(float), payload);
  }
  void decode(std::span<const std::byte> payload, std::span<float> values,
              std::uint64_t /*seed*/) const override {
    unpack_planes(payload, sizeof(float), std::as_writable_bytes(values));
  }
};

}  // namespace ringlet
