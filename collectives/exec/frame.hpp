// The values in a message, and the one check on what a peer says of them.
//
// A plain message is one value, which its header describes. In a bundle, and under a codec, a
// message is a row of values, each with a frame before it.
//
// In a reduction, each value carries its number of terms: 1 for an input, more for a partial sum.
// The count tells whether a 16-bit float travels widened. The step that brings it to the number of
// ranks finishes the value, by dividing and rounding. A final value has 0 terms, as does all data
// that is only moved.
#pragma once

#include <ringlet/codec.hpp>

#include <cstring>

#include "base/error.hpp"

namespace ringlet {

struct Frame {
  std::uint32_t length = 0;
  std::uint16_t terms = 0;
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

/// Takes the next frame and its value off a message.
inline std::span<const std::byte> take_frame(std::span<const std::byte>& unread, Frame& frame) {
  require_whole(unread.size() >= sizeof frame);
  std::memcpy(&frame, unread.data(), sizeof frame);
  require_whole(frame.length <= unread.size() - sizeof frame);
  const auto value = unread.subspan(sizeof frame, frame.length);
  unread = unread.subspan(sizeof frame + frame.length);
  return value;
}

/// Checks the operands of one step. It throws unless they, and so the result, fit their places.
struct OperandCheck {
  void add(const Frame& frame) {
    const std::size_t whole = frame.terms > 1 ? partial_bytes : plain_bytes;
    require_whole(frame.is_encoded == 0
                      ? frame.length == whole || (may_be_packed && frame.length < whole)
                      : frame.length >= sizeof(std::uint64_t) && frame.length <= most_encoded);
    add_own(frame.terms);
  }
  /// For an operand that this rank has made.
  void add_own(int its_terms) {
    ++operands;
    terms += its_terms;
    has_final |= its_terms == 0;
  }
  /// Returns the terms in all operands.
  int finish(bool is_output) const {
    // A final value has no terms. If it were added, the sum would be wider than its terms say.
    require_whole(terms <= all_terms && (!has_final || operands == 1 || plain_bytes == 0) &&
                  (!is_output || terms == 0 || terms == all_terms));
    return terms;
  }

  std::size_t plain_bytes;    ///< Of an input or a final value.
  std::size_t partial_bytes;  ///< Of a value of two terms or more.
  std::size_t most_encoded;   ///< Zero without a codec.
  int all_terms;              ///< The number of ranks in a reduction, and otherwise zero.
  bool may_be_packed = false;
  int operands = 0;
  int terms = 0;
  bool has_final = false;
};

}  // namespace ringlet
