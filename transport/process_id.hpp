// How processes know each other.
//
// Two that have lost each other begin afresh at their next init, with a new flow and new control
// streams. So an id has two parts: the process, and the number of the pair's present meeting.
#pragma once

#include <cstdint>

namespace ringlet {

/// A process's own id is random, and its meeting is zero. One that is started again has a new id.
using ProcessId = std::uint64_t;

constexpr std::uint16_t meeting_in(ProcessId id) { return static_cast<std::uint16_t>(id); }
constexpr ProcessId process_in(ProcessId id) { return id - meeting_in(id); }
/// Our id as `peer` knows it.
constexpr ProcessId id_towards(ProcessId own, ProcessId peer) { return own + meeting_in(peer); }

}  // namespace ringlet
