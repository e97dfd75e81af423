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

/// The ranks that `rank` probes. Trying every pair would make a large job's init slow, so it takes
/// its nearest ranks, and one on the next and the previous host. A host's first rank also probes
/// the first ranks of the nearest hosts. The relation is symmetric. `hosts` has the ranks of each
/// network stack.
std::set<int> ranks_to_probe(int rank, std::span<const std::vector<int>> hosts);

/// Calls these ranks at all their addresses, and returns those that it did not reach. A rank that
/// has probed us after `since` can call us back, so we give up on it early. The others get the
/// whole `patience`.
std::vector<Miss> probe(Switchboard& switchboard, const std::map<int, Path*>& ranks, Instant since,
                        Duration patience);

}  // namespace ringlet
