#pragma once

#include <cstdint>

namespace ringlet {

/// The first byte of a control message.
enum class Notice : std::uint8_t { goodbye, report, failure, vote_state, offer, accept, refund };

}  // namespace ringlet
