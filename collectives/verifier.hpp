// Proves plans by running them on symbols.
//
// No step waits for "any" message, so neither the result nor a deadlock depends on timing, and one
// run at the least channel depth covers all. Lanes share nothing, so one lane with all passes
// covers them.
#pragma once

#include <string>

#include "collectives/catalog.hpp"

namespace ringlet {

/// What plans for all ranks are meant to do.
struct Claim {
  Collective collective;
  int root = 0;
  std::span<const int> destinations = {};
};

std::vector<Plan> plans_for(const Algorithm& algorithm, const Topology& topology,
                            const Claim& claim);

/// Empty if the plans, one for each rank, are right: in place or not, and with one, three or
/// unequal numbers of tiles. Otherwise the first fault found.
std::string find_fault(std::span<const Plan> plans, const Claim& claim);

}  // namespace ringlet
