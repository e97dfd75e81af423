#pragma once

#include <cstdint>

namespace ringlet {

/// What is known of another process. A later value overrides an earlier one, and never the reverse.
enum class PeerStatus : std::uint8_t {
  present,
  unreachable,  ///< It is expelled, but stays in the count. Proof of its death may still come.
  silent,       ///< The same, for one that did not answer in time or has expelled us.
  dead,         ///< It has left the count: it has ended, and cannot have gone on without us first.
};

}  // namespace ringlet
