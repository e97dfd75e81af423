// One simulated team. Its seed picks the members, the method and the faults.
#pragma once

#include "tests/simulator/schedule.hpp"

namespace ringlet::sim {

/// In all of them no round has two results, and all that live train together in the end.
enum class TeamWeather : std::uint8_t {
  /// One member at a time is killed, vanishes, leaves, hangs, is stopped or is cut off. The others
  /// go on meanwhile, no program gets an error, and the job is never founded again.
  one_at_a_time,
  /// Cuts, pauses and resets at any times, which may leave no quorum. It stays one job, with no
  /// error.
  outages,
  /// Outages and kills at any times. A program that has waited too long is started again.
  storm,
};

struct TeamSetup {
  std::uint64_t seed = 0;
  std::optional<TeamWeather> weather = {};
  std::optional<int> members = {};
};

Result simulate_team(const TeamSetup& setup);

}  // namespace ringlet::sim
