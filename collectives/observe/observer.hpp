// What the process tells of its calls: metrics and its status every tick, a trace, dumps, and
// reports for the doctor. The data lock guards it.
#pragma once

#include <map>

#include "collectives/observe/peer_metrics.hpp"
#include "collectives/observe/recorder.hpp"
#include "collectives/observe/trace.hpp"
#include "collectives/observe/wait_root.hpp"
#include "collectives/runtime/scheduler.hpp"

namespace ringlet::observe {

class Observer {
 public:
  Observer(ProcessId process, Scheduler& clock) : process_(process), clock_(clock) {}

  ProcessId process() const { return process_; }
  /// In seconds. With the system's scheduler, this equals metrics::host_seconds.
  double now() const { return std::chrono::duration<double>(clock_.now()).count(); }

  /// For each new communicator. The first gives the process its settings, its job and its rank.
  /// False if this one's calls are not counted.
  bool watch(Recorder& recorder, const Members& members, const Settings& settings);
  void forget(Recorder& recorder) { std::erase(recorders_, &recorder); }
  void tick();
  /// At exit.
  void stop() noexcept;

  Trace* trace() { return trace_ ? &*trace_ : nullptr; }
  /// It lasts as long as the observer.
  Tally& tally(Collective collective, std::string_view algorithm, std::string_view transport);
  /// A process's rank in the first communicator. Negative if it is no member.
  int first_rank_of(ProcessId process) const;
  /// A process's rank in the largest communicator so far, which is most likely the whole job.
  /// Negative if it is no member.
  int job_rank_of(ProcessId process) const;

  Stopwatch& in_calls() { return in_calls_; }
  /// As in_calls, but without the messages that no thread waits for.
  Stopwatch& waiting() { return waiting_; }
  void note_activity(double now) { last_active_ = now; }
  void count_calls(std::uint64_t count) { calls_ += count; }
  void add_stall(ProcessId peer, double seconds);

  // In describe.cpp.
  ProcessReport report() const;
  PeerReport peer_report(const Members& members, int rank) const;
  /// Whether the doctor must check that this communicator's ranks answer, because its check of the
  /// largest communicator does not cover them.
  bool needs_roll_call(const Members& members) const;
  void note_failure(const Recorder& recorder, const Members& members, const Error& error);
  void add_links(std::span<const HostLink> links, double seconds);

  /// Writes all communicators' recent calls, if RINGLET_DUMP is set and the error is a timeout, a
  /// mismatch or a lost peer.
  void dump(const Error& error) noexcept;

  WaitRoot root;  ///< Where this process's waits lead.

 private:
  void start(const Members& members, const Settings& settings);
  void publish(double now);
  /// Makes the folder, if it can.
  std::string path_in(const std::string& folder, std::string_view kind, std::string_view end) const;

  /// Whether the process has made no call since a failure. Short calls are noticed a tick late.
  bool has_just_failed() const { return failed_ && last_active_ < failed_at_ + 0.05; }
  WaitHistory::Totals totals(double now) const;

  const ProcessId process_;
  Scheduler& clock_;
  struct Largest {
    std::uint64_t id = 0;
    std::string name;
    int rank = 0;
    int size = 0;
    std::unordered_map<ProcessId, int> ranks = {};
  } largest_;
  std::uint64_t first_id_ = 0;
  std::unordered_map<ProcessId, int> first_ranks_;
  std::vector<Recorder*> recorders_;
  std::map<std::tuple<Collective, std::string_view, std::string_view>, Tally> tallies_;

  Stopwatch in_calls_;
  Stopwatch waiting_;
  WaitHistory history_;
  std::uint64_t calls_ = 0;
  double last_active_ = 0;
  std::optional<GroupReport> failed_;
  double failed_at_ = 0;
  std::map<std::string, LinkReport> links_;  // By host.
  PeerMetrics peer_metrics_;
  std::optional<metrics::Counter> seconds_in_calls_;  // Empty if the metrics are off.
  metrics::RankStatus status_;

  std::optional<Trace> trace_;
  std::string dump_folder_;
  int dumps_ = 0;
  double last_dump_ = 0;
};

}  // namespace ringlet::observe
