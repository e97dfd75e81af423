// RINGLET_ALGORITHM: a list of entries such as `ring`, `allreduce=tree` and
// `allreduce:64k-4M=ring`. A range includes both ends, and may lack either. Of the entries that fit
// a call, the last wins.
#pragma once

#include "collectives/plan/catalog.hpp"

namespace ringlet {

struct Override {
  Collective collective;
  std::uint64_t least_bytes;
  std::uint64_t most_bytes;
  const Algorithm* algorithm;  ///< Null leaves the choice to the cost model.
};
using Overrides = std::vector<Override>;

Overrides parse_overrides(std::string_view text);
const Algorithm* overridden(const Overrides& overrides, Collective collective, std::uint64_t bytes);

}  // namespace ringlet
