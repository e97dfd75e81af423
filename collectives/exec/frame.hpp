// In a bundle, and under a codec, a message is a row of values, each with a frame before it.
#pragma once

#include <ringlet/codec.hpp>

#include <cstring>

#include "base/error.hpp"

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

inline void require_whole(bool is_whole) {
  if (!is_whole) fail(ErrorCode::system, "a peer sent a damaged message");
}

/// The lengths that a step allows a value.
struct FrameLengths {
  std::size_t plain;         ///< An input or a final value.
  std::size_t partial;       ///< A value of two terms or more.
  std::size_t most_encoded;  ///< Zero without a codec.
};

/// Takes the next frame and its value off a message. Throws if they are damaged.
inline std::span<const std::byte> take_frame(std::span<const std::byte>& unread,
                                             const FrameLengths& lengths, Frame& frame) {
  require_whole(unread.size() >= sizeof frame);
  std::memcpy(&frame, unread.data(), sizeof frame);
  require_whole(frame.length <= unread.size() - sizeof frame);
  require_whole(frame.is_encoded == 0
                    ? frame.length == (frame.terms > 1 ? lengths.partial : lengths.plain)
                    : frame.length >= sizeof(std::uint64_t) &&
                          frame.length <= lengths.most_encoded);
  const auto value = unread.subspan(sizeof frame, frame.length);
  unread = unread.subspan(sizeof frame + frame.length);
  return value;
}

}  // namespace ringlet
