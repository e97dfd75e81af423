// What the process tells of its calls: metrics and its status every tick, a trace, and dumps.
// The data lock guards it.
#pragma once

#include <map>

#include "collectives/observe/recorder.hpp"
#include "collectives/observe/trace.hpp"

namespace ringlet::observe {

class Observer {
 public:
  /// For each new communicator. The first gives the process its settings, its job and its rank.
  /// False if this one's calls are not recorded.
  bool watch(Recorder& recorder, const Members& members, const Settings& settings);
  void forget(Recorder& recorder) { std::erase(recorders_, &recorder); }
  void tick();
  /// At exit.
  void stop() noexcept;

  Trace* trace() { return trace_ ? &*trace_ : nullptr; }
  /// It lasts as long as the observer.
  Tally& tally(Collective collective, std::string_view algorithm, std::string_view transport);
  /// In the first communicator. Negative for a process that is not in it.
  int first_rank_of(ProcessId process) const;

  // Calls overlap, and the rank's time in calls counts each moment once.
  void enter_call(double now) {
    if (calls_under_way_++ == 0) in_calls_since_ = now;
  }
  void leave_call(double now) {
    if (--calls_under_way_ == 0) add_time_in_calls(now - in_calls_since_);
  }
  void add_time_in_calls(double seconds) { unpublished_seconds_ += seconds; }

  /// Writes all communicators' recent calls, if RINGLET_DUMP is set and the error is of that kind.
  void dump(const Error& error) noexcept;

 private:
  void start(const Members& members, const Settings& settings);
  void publish(double now);
  /// Makes the folder, if it can.
  std::string path_in(const std::string& folder, std::string_view kind, std::string_view end) const;

  std::uint64_t first_id_ = 0;
  std::unordered_map<ProcessId, int> first_ranks_;
  std::vector<Recorder*> recorders_;
  std::map<std::tuple<Collective, std::string_view, std::string_view>, Tally> tallies_;

  int calls_under_way_ = 0;
  double in_calls_since_ = 0;
  double unpublished_seconds_ = 0;
  std::optional<metrics::Counter> seconds_in_calls_;  // Empty if the metrics are off.
  metrics::RankStatus status_;

  std::optional<Trace> trace_;
  std::string dump_folder_;
  int dumps_ = 0;
  double last_dump_ = 0;
};

}  // namespace ringlet::observe
