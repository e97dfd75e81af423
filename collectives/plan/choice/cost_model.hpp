// Prices a collective's algorithms. It uses only integer arithmetic on values that all ranks share,
// so all ranks reach the same prices. A choice that depended on one rank's clock or counts would
// deadlock the job.
#pragma once

#include <map>

#include "collectives/call/signature.hpp"
#include "collectives/plan/choice/load.hpp"
#include "compression/registry.hpp"
#include "kernels/reduce.hpp"

namespace ringlet {

/// The fastest links that the codec compresses. None if the ranks have no such link.
std::optional<Level> first_compressed(const Compression& compression, const Topology& topology);

/// A call, as far as its cost depends on it.
struct Demand {
  /// Refuses an operator that the type lacks.
  Demand(const Signature& signature, const Compression& compression, const Topology& topology);

  Collective collective;
  Reducer reducer;  ///< None for data movement.
  PricedSize priced;
  std::optional<Level> encodes_from;  ///< None if the codec has no link to compress.
  bool needs_fixed_order = false;
};

struct Price : Cost {
  const Algorithm* algorithm;
  const Load* load;
};

class CostModel {
 public:
  /// The most times that a chosen algorithm may encode a value. More would let rounding errors grow
  /// with the number of ranks.
  static constexpr int kMostEncodings = 2;

  explicit CostModel(const Topology& topology) : topology_(topology) {}

  /// The algorithms that may be chosen, the cheapest first.
  std::vector<Price> prices(const Demand& demand);
  const Load& load(const Algorithm& algorithm, const Demand& demand);
  /// A time that no algorithm can beat: one latency of the slowest level, or the time for the bytes
  /// that must cross some host's link, whichever is longer.
  Picoseconds lower_bound(const Demand& demand) const;

 private:
  const Topology& topology_;
  std::map<std::pair<const Algorithm*, std::optional<Level>>, Load> loads_;
};

}  // namespace ringlet
