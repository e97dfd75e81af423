// In a bundle, and under a codec, a message is a row of values, each with a frame before it.
#pragma once

#include <ringlet/codec.hpp>

namespace ringlet {

struct Frame {
  std::uint32_t length = 0;
  std::uint16_t terms = 0;  ///< As in a message's header.
  std::uint16_t is_encoded = 0;
};

/// An encoded value is the seed of its encoding, and then the codec's bytes.
using Payload = std::span<const std::byte>;

inline std::size_t longest_payload(const Codec& codec, std::size_t items) {
  return sizeof(std::uint64_t) + codec.max_bytes(items);
}

}  // namespace ringlet
