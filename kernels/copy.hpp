// Copies that memcpy does not offer, or makes slowly.
#pragma once

#include <cstddef>
#include <cstring>

namespace ringlet {

/// Below this a second read hits the first-level cache, and a fence costs more than it saves.
inline constexpr std::size_t kManyBytes = 2048;

/// As copy_bytes, for kManyBytes or more.
void copy_many_bytes(const std::byte* source, std::size_t bytes, std::byte* result, std::byte* copy,
                     bool stream);

/// Copies `source` to `result` and, unless it is null, to `copy`, reading it once. With `stream`,
/// `result` bypasses the cache and is fenced on return. No alignment is needed; nothing may
/// overlap.
inline void copy_bytes(const std::byte* source, std::size_t bytes, std::byte* result,
                       std::byte* copy = nullptr, bool stream = false) {
  if (bytes >= kManyBytes) return copy_many_bytes(source, bytes, result, copy, stream);
  if (bytes == 0) return;          // The pointers may be null, which memcpy forbids.
  if (bytes >= 4 && bytes <= 8) {  // Fixed lengths need no call.
    std::memcpy(result, source, 4);
    std::memcpy(result + bytes - 4, source + bytes - 4, 4);
  } else {
    std::memcpy(result, source, bytes);
  }
  if (copy != nullptr) std::memcpy(copy, source, bytes);
}

/// Whether a message of kManyBytes or more reaches a slot's reader sooner if the writer bypasses
/// the cache. That is so when the two share no cache, as between AMD's core complexes, and is found
/// by timing. It is always false on Arm, where streaming stores are not used. The test may
/// overwrite the slot.
bool should_stream_to(std::byte* slot, std::size_t bytes);

}  // namespace ringlet
