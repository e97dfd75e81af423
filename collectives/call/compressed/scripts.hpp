// Calls with a codec that take more than encoding tile by tile.
#pragma once

#include "collectives/call/sequence.hpp"
#include "collectives/plan/choice/selector.hpp"

namespace ringlet {

/// For a checked call with a codec or with error feedback. It copies what it needs from the call.
/// The script is empty where an Operation does it all. What cannot be done is an invalid_argument.
Script script_for(const Call& call, const Surroundings& surroundings, Selector& selector);

}  // namespace ringlet
