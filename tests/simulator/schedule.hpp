// One simulated job. Its seed picks the ranks, their places, their calls and the faults.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace ringlet::sim {

/// The kinds of fault in a schedule, and what the test may expect under each. By default it expects
/// right data, no split into two jobs, and no hang.
enum class Weather : std::uint8_t {
  /// Resets, slow codecs, and cuts and pauses within the peer timeout. No call fails.
  passing,
  /// Allocations fail for a while. Calls fail, but nobody is lost.
  short_of_memory,
  /// Ranks are killed or exit. All others go on, without waiting for any timeout.
  kills,
  /// One rank is stopped, or one cut is made, for good. Exactly those with a quorum go on.
  one_loss,
  /// Any faults at any times, among ranks with unequal timeouts.
  storm,
  /// Messages are damaged. Data may be wrong, but stays within its buffers.
  damage,
};

struct Setup {
  std::uint64_t seed = 0;
  std::optional<Weather> weather = {};
  std::optional<int> ranks = {};
  bool old_rule = false;  ///< As Network::takes_resets_for_deaths.
};

struct Result {
  std::vector<std::string> broken_promises;
  std::string story;  ///< The job and its faults, in words.
  std::uint64_t trace = 0;
};

Result simulate(const Setup& setup);

}  // namespace ringlet::sim
