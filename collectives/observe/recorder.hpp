// Records one communicator's calls. The data lock guards it.
#pragma once

#include "collectives/call/job.hpp"
#include "collectives/group/members.hpp"
#include "collectives/observe/tally.hpp"
#include "collectives/observe/waiting.hpp"

namespace ringlet::observe {

class Observer;

/// What each run of a collective call adds to the metrics. With no tally, nothing is counted.
struct Entry {
  Tally* tally = nullptr;
  Traffic logical;
};

class Recorder {
 public:
  Recorder(Observer& observer, Meters& meters, const Members& members, const Journal& journal,
           const Settings& settings);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder() { end(); }

  Entry entry_for(const Job& job);

  // A repeated call takes about as long as four readings of the clock, so only a sample is timed.
  void begin_repeat(const Entry& entry) {
    if (entry.tally == nullptr) return;
    count(entry);
    if (--until_sample_ == 0) begin_sample();
  }
  void end_repeat(const Entry& entry, bool done) {
    if (until_sample_ == 0) end_sample(entry, done);
  }

  /// For any other job, once it is under way. One that began as a repeat is `counted`.
  void begin(Job& job, bool counted = false) noexcept;
  /// For every job, begun or not.
  void finish(const Job& job, bool succeeded) noexcept;
  void note_waits(std::span<const Wait> waits);
  void note_awaited();
  void note_failure(const Error& error) noexcept;
  /// Whether the program waits for calls of which nothing has moved for a while.
  bool is_stalled() const;
  /// The communicator has ended. The observer no longer looks at it.
  void end();

  /// Counted also when nothing is recorded.
  Traffic traffic() const;

  // For the observer.

  /// Brings the tallies up to date.
  void tick(double now);
  /// A sort key: communicators with calls under way come first, and then the most recently used.
  std::pair<bool, double> place_in_status() const {
    return {collective_.job == nullptr && tagged_.empty(), -last_active_};
  }
  void list_activities(std::vector<metrics::Activity>& activities) const;
  /// Its recent calls, and those under way.
  std::string to_json() const;
  GroupReport report(double now) const;
  /// Names the communicator's last call. Empty if there has been none.
  std::string last_call() const;
  const Members& members() const { return members_; }

  /// Whether its collectives, and its messages, have moved since the last tick.
  std::array<bool, 2> has_moved{};

 private:
  struct Flight {
    Job* job = nullptr;
    double since = 0;
    Entry entry = {};
    std::vector<int> waits_for = {};  // As of the last tick.
  };
  struct Tagged {
    Collective collective;
    int peer;
    std::int64_t tag;
    std::size_t bytes;
  };

  void count(const Entry& entry) {
    if (entry.tally != current_) settle(entry.tally);
    ++current_->calls;
    current_->logical.sent += entry.logical.sent;
    current_->logical.received += entry.logical.received;
  }
  /// Adds the wire bytes since the last call to the current tally, and makes `next` the current
  /// one.
  void settle(Tally* next);
  bool is_awaited(double now) const { return now - awaited_at_ < 0.25; }
  void begin_sample();
  void end_sample(const Entry& entry, bool done);
  /// Null if it has not begun, or is not recorded.
  Flight* flight_of(const Job& job);
  void finish_tagged(const Job& job, bool succeeded);
  /// Records that a call has ended, and returns the time.
  double land(const Flight& flight);
  metrics::Activity activity_of(const Flight& flight) const;
  const Flight* oldest_tagged() const;
  static Tagged tagged_of(const Job& job);

  Tally* current_ = nullptr;
  int until_sample_ = 1;
  TrafficByLink meter_{};  // The collectives' channels count here.
  TrafficByLink settled_{};

  Observer& observer_;
  Meters& meters_;
  bool records_ = false;
  bool ended_ = false;
  const bool is_teams_;
  const Members& members_;
  const Journal& journal_;
  const std::string_view transport_;
  std::array<std::pair<const Algorithm*, Tally*>, kCollectives> tallies_{};  // The last used.
  int sample_period_ = 1;
  double sample_since_ = 0;
  int track_ = 0;  // In the trace.

  Flight collective_;
  std::vector<Flight> tagged_;              // Indexed by Job::flight.
  std::array<Tagged, 32> recent_tagged_{};  // A ring.
  std::uint64_t tagged_count_ = 0;
  std::array<std::array<Tally*, 3>, 2> tagged_tallies_{};  // Receives and sends, by link.
  Traffic tagged_traffic_;
  double last_active_;
  std::uint64_t number_by_then_ = 0;
  std::uint64_t number_at_tick_ = 0;
  bool last_was_tagged_ = false;
  Collective last_tagged_{};
  double ticked_at_ = last_active_;
  double awaited_at_ = -1;
  std::array<double, 2> moved_at_{};  // As has_moved.
  UsualWait usual_wait_;
};

}  // namespace ringlet::observe
