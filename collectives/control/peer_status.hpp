#pragma once

#include <cstdint>

namespace ringlet {

/// What is known of another process. A later value overrides an earlier one, and never the reverse.
enum class PeerStatus : std::uint8_t {
  present,
  unreachable,  ///< Expelled, but still in the quorum's count. Proof of its death may yet come.
  silent,       ///< As unreachable, because it did not answer in time or has expelled us.
  dead,         ///< Out of the count: it has ended, and cannot have gone on without us first.
};

}  // namespace ringlet
