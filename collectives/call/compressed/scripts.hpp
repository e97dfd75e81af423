// Scripts for calls that need more than encoding tile by tile: error feedback, sparse codecs and
// tensor codecs.
#pragma once

#include "collectives/call/sequence.hpp"
#include "collectives/plan/choice/selector.hpp"

namespace ringlet {

/// Makes the script for a checked call with a codec or error feedback, and copies what it needs
/// from the call. The script is empty if one Operation suffices. Throws invalid_argument for an
/// unsupported combination.
Script script_for(const Call& call, const Surroundings& surroundings, Selector& selector);

}  // namespace ringlet
