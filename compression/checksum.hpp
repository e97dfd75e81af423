#pragma once

#include <algorithm>
#include <cstring>
#include <string_view>

#include "base/hash.hpp"

namespace ringlet {

/// Saved states contain this checksum, so its definition must never change.
inline std::uint64_t checksum_of(std::string_view bytes) {
  std::uint64_t digest = bytes.size();
  for (std::size_t at = 0; at < bytes.size(); at += sizeof digest) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes.data() + at, std::min(sizeof word, bytes.size() - at));
    digest = mix(digest, word);
  }
  return digest;
}

}  // namespace ringlet
