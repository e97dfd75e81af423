// How processes know each other.
//
// Two processes that have lost each other begin afresh at their next init, with a new flow and new
// control streams. So an id has two parts: the process, and the pair's generation, which counts
// these fresh starts. Nothing that was sent in an earlier generation can reach the new
// communicator.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace ringlet {

/// A process's own id is random, with generation zero. One that is started again has a new id.
using ProcessId = std::uint64_t;

constexpr std::uint16_t generation_in(ProcessId id) { return static_cast<std::uint16_t>(id); }
constexpr ProcessId process_in(ProcessId id) { return id - generation_in(id); }
constexpr ProcessId with_generation(ProcessId id, std::uint16_t generation) {
  return process_in(id) + generation;
}
/// Our id as `peer` knows it.
constexpr ProcessId id_towards(ProcessId own, ProcessId peer) {
  return with_generation(own, generation_in(peer));
}

/// What a process tells the others about its id at init.
struct Identity {
  ProcessId id = 0;
  std::vector<ProcessId> expelled = {};  ///< The processes that it has expelled.
  static void fields(auto& self, auto& visit) { visit(self.id, self.expelled); }
};

/// The pair's generation: the first in which neither had expelled the other.
inline std::uint16_t generation_of(const Identity& one, const Identity& other) {
  int next = 0;
  for (const auto& [by, of] : {std::pair(&one, &other), std::pair(&other, &one)}) {
    for (const ProcessId id : by->expelled) {
      if (process_in(id) == of->id) next = std::max(next, generation_in(id) + 1);
    }
  }
  return static_cast<std::uint16_t>(next);
}

}  // namespace ringlet
