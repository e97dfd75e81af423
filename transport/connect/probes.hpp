// Finds out at start-up which ranks can call which.
#pragma once

#include <span>

#include "transport/links/stream/switchboard.hpp"

namespace ringlet {

/// A rank that a probe did not reach.
struct Miss {
  int rank = 0;
  bool has_another_key = false;
  std::string problem;
  static void fields(auto& self, auto& visit) {
    visit(self.rank, self.has_another_key, self.problem);
  }
};

/// `hosts` has the ranks of each network stack. A rank probes the ranks nearest to it, and one on
/// the next and the previous host. A host's first rank probes those of the nearest hosts too. Two
/// ranks probe each other, or neither does.
std::set<int> ranks_to_probe(int rank, std::span<const std::vector<int>> hosts);

/// Calls these ranks at all their addresses. If one has probed us `since` then, it is soon given
/// up, since it can call us back. The others get the whole `patience`.
std::vector<Miss> probe(Switchboard& switchboard, const std::map<int, Path*>& ranks, Instant since,
                        Duration patience);

}  // namespace ringlet
