// Prefix reductions (scans). Each rank gets the reduction of the ranks before it and, unless the
// scan is exclusive, of itself.
#pragma once

#include "collectives/call/sequence.hpp"

namespace ringlet {

/// For a checked call.
Script script_for_scan(const Call& call, const Surroundings& surroundings);

}  // namespace ringlet
