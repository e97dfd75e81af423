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
  /// Those whose death is proven, without their generations.
  static std::set<ProcessId> dead_in(const Communicator& communicator);
  /// Shuts them out of all of this process's communicators. They need not be in this one.
  static void expel(const Communicator& communicator, std::span<const ProcessId> processes);
  /// The longest that is known to any rank.
  static std::chrono::microseconds round_trip(const Communicator& communicator);
};

}  // namespace ringlet
