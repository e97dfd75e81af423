// Checks a call's arguments, and binds a plan's blocks to the caller's memory.
// What is wrong is thrown as an invalid_argument Error.
#pragma once

#include <algorithm>
#include <bit>

#include "base/error.hpp"
#include "collectives/call/shape.hpp"
#include "collectives/call/signature.hpp"
#include "collectives/plan/catalog.hpp"
#include "compression/registry.hpp"

namespace ringlet {

/// No address space is larger. Sizes within it can be multiplied by a number of ranks.
inline constexpr std::size_t kMaxBytes = std::size_t{1} << 47;

/// In items: elements in a reduction or under a codec, bytes otherwise.
struct Extent {
  std::size_t offset;
  std::size_t count;
};

/// The input or the output of a call, cut into blocks.
struct Side {
  Extent block(int number) const {
    if (!listed.empty()) return listed[number];
    const std::size_t offset = std::min(number * stride, total);
    return {offset, std::min(longest, total - offset)};
  }

  std::byte* base = nullptr;
  std::size_t total = 0;    ///< Items in all blocks.
  std::size_t longest = 0;  ///< Items in the longest block.
  std::size_t stride = 0;   ///< Zero if the buffer holds one block, whatever its number.
  std::vector<Extent> listed;
};

struct Binding {
  Side input;
  Side output;
  std::size_t item_size = 1;
  bool in_place = false;
};

inline const Compression& compression_of(const Call& call) {
  static const Compression& none = compression_named({});
  return call.codec.empty() ? none : compression_named(call.codec);
}

/// Checks every argument except the buffers.
Signature signature_of(const Call& call, int size);

/// The call must have passed signature_of. `blocks` is the number of blocks that a Shape::whole
/// buffer is cut into.
void bind(const Call& call, int rank, int size, int blocks, Binding& binding);

/// The ranks that this one sends to and hears from in a permute.
std::pair<int, int> partners_in(std::span<const int> destinations, int rank);

}  // namespace ringlet
