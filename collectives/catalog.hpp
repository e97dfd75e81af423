// Every algorithm by name, as a composition of stages.
#pragma once

#include <ringlet/call.hpp>

#include "collectives/plan.hpp"

namespace ringlet {

/// All that one rank's plan depends on.
struct Task {
  const Topology& topology;
  int rank;
  int root = 0;
  int to = kNobody;  ///< For permute.
  int from = kNobody;

  /// False also for a negative peer, which stands for a local source.
  bool is_remote(int peer) const {
    return peer >= 0 && topology.between(rank, peer) == Level::network;
  }
};

struct Algorithm {
  Collective family;
  std::string_view name;
  void (*write)(Plan& plan, const Task& task);

  Plan plan(const Task& task) const;
};

/// Those that can run a collective. Of two that cost the same, the earlier is chosen.
std::span<const Algorithm> algorithms_for(Collective collective);

/// Throws, and lists the names, if there is none by this one.
const Algorithm& algorithm_named(Collective collective, std::string_view name);

}  // namespace ringlet
