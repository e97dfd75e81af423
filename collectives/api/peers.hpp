// The processes behind a communicator's ranks, for a layer that keeps its own count of them.
#pragma once

#include <ringlet/ringlet.hpp>

#include <set>

#include "transport/process_id.hpp"

namespace ringlet {

class Peers {
 public:
  /// The other processes, each with the generation in which this communicator knows it.
  static std::vector<ProcessId> of(const Communicator& communicator);
  /// The processes whose death is proven, without their generations.
  static std::set<ProcessId> dead_in(const Communicator& communicator);
  /// Shuts the processes out of all our communicators. They need not be members of `communicator`.
  static void expel(const Communicator& communicator, std::span<const ProcessId> processes);
  /// The longest round trip measured from this rank to a peer.
  static std::chrono::microseconds round_trip(const Communicator& communicator);
};

}  // namespace ringlet
