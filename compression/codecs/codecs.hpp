// The built-in codecs. The registry names them, and runs them in the default floating-point mode.
#pragma once

#include <ringlet/codec.hpp>

#include "base/error.hpp"

namespace ringlet {

std::unique_ptr<Codec> make_cast(DataType type);

inline void expect_bytes(std::span<const std::byte> payload, std::size_t bytes) {
  if (payload.size() == bytes) return;
  fail(ErrorCode::system, "a payload is damaged: it has {} bytes, not {}", payload.size(), bytes);
}

}  // namespace ringlet
