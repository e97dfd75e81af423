#pragma once

#include <cstdint>

namespace ringlet {

/// What is known of another process. A later value overrides an earlier one, and never the reverse.
enum class PeerStatus : std::uint8_t {
  present,
  unreachable,  ///< It may live. Proof of its death may still come.
  silent,       ///< It may live, and may have given us up. So its connection's end proves nothing.
  dead,         ///< Proven by a goodbye, a released lock or a closed connection.
};

}  // namespace ringlet
