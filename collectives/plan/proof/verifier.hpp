// Proves plans by running them on symbols.
//
// No step waits for "any" message, so neither the result nor a deadlock depends on timing, and one
// run at the least channel depth covers all. Lanes share nothing, so one lane with all passes
// covers them.
//
// A run proves the result, equal bits on all ranks, and the absence of deadlock. That a lent block
// stays unchanged is checked on one schedule only; find_lendable in plan.cpp gives the general
// argument.
#pragma once

#include <functional>
#include <string>

#include "collectives/plan/catalog.hpp"

namespace ringlet {

/// What plans for all ranks are meant to do.
struct Claim {
  Collective collective;
  int root = 0;
  std::span<const int> destinations = {};
  std::optional<Level> encodes_from = {};  ///< Under a codec, the fastest link that it compresses.
  bool equal_blocks = false;               ///< In an all-to-all.
};

struct Verdict {
  std::string fault;  ///< The first one found. Empty if the plans are right.
  int encodings = 0;  ///< The most that an input goes through on its way to an output.
};

/// Runs all ranks' plans in place and not, and with one, three and unequal numbers of tiles. Beyond
/// 64 ranks it takes one tile: that pass leaves the channels empty, so more of them add no fault.
Verdict verify(int ranks, const std::function<Plan(int rank)>& plan_of, const Claim& claim);
Verdict verify(const Algorithm& algorithm, const Topology& topology, Claim claim);

}  // namespace ringlet
