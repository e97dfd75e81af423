// Every algorithm by name, as a composition of stages.
#pragma once

#include <ringlet/call.hpp>

#include "collectives/plan/plan.hpp"

namespace ringlet {

/// All that one rank's plan depends on.
struct Task {
  const Topology& topology;
  int rank;
  int root = 0;
  int to = kNobody;  ///< For permute.
  int from = kNobody;
};

struct Algorithm {
  enum Limit : std::uint8_t {
    none,
    /// Takes no lossy codec. Either every rank finishes the sum for itself, so that ranks would get
    /// different bits, or the algorithm is for invariant sums.
    lossless_only,
    /// Takes no v-form, since blocks pass through ranks that know no counts but their own.
    equal_blocks_only,
  };

  Collective family;
  std::string_view name;
  void (*write)(Plan& plan, const Task& task);
  Limit limit = none;
  /// Its sums follow the one tree of fixed.cpp. The cost model picks it for invariant sums alone.
  bool has_fixed_order = false;

  Plan plan(Task task) const;
};

/// The name that leaves the choice to the cost model.
inline constexpr std::string_view kAdaptive = "adaptive";

/// The algorithms that can run a collective. Of two that cost the same, the earlier is chosen.
std::span<const Algorithm> algorithms_for(Collective collective);

/// The algorithm's position in algorithms_for, counted from 1.
std::uint8_t number_of(const Algorithm& algorithm);

/// Throws, and lists the valid names, if the collective has no algorithm of this name.
const Algorithm& algorithm_named(Collective collective, std::string_view name);

}  // namespace ringlet
