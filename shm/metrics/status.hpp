// What a rank is doing now. Each rank keeps this status in its writer slot, for `ringlet top`.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace ringlet::metrics {

/// The host's monotonic clock, in seconds.
inline double host_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// A call under way, or else a communicator's latest collective.
struct Activity {
  std::uint64_t communicator_id = 0;
  std::string communicator;
  std::string call;
  std::uint64_t number = 0;  ///< Among the communicator's collectives. Zero for other calls.
  double since = 0;          ///< In host_seconds. Zero if the call has ended.
  std::vector<std::int32_t> waits_for;

  bool under_way() const { return since != 0; }
  static void fields(auto& self, auto& visit) {
    visit(self.communicator_id, self.communicator, self.call, self.number, self.since,
          self.waits_for);
  }
};

/// Ranks are numbered as in the process's first communicator.
struct RankStatus {
  std::int32_t rank = 0;
  std::int32_t size = 0;
  std::int32_t pid = 0;  ///< Only to be shown.
  double written = 0;    ///< In host_seconds.
  std::uint64_t calls = 0;
  std::uint64_t sent = 0;  ///< Wire bytes.
  std::uint64_t received = 0;
  double seconds_in_calls = 0;       ///< With the calls under way.
  std::vector<Activity> activities;  ///< Those under way come first.

  static void fields(auto& self, auto& visit) {
    visit(self.rank, self.size, self.pid, self.written, self.calls, self.sent, self.received,
          self.seconds_in_calls, self.activities);
  }
};

}  // namespace ringlet::metrics
