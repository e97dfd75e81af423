// Copies that memcpy does not offer.
#pragma once

#include <cstddef>

namespace ringlet {

/// Copies `source` to `result` and, unless it is null, to `copy`, reading it once. With `stream`,
/// `result` bypasses the cache and is fenced on return. No alignment is needed; nothing may
/// overlap.
void copy_bytes(const std::byte* source, std::size_t bytes, std::byte* result, std::byte* copy,
                bool stream);

}  // namespace ringlet
