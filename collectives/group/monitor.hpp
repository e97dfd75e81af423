// Finds out why a communicator waits, and sees it closed in good order.
//
// A rank that has waited a while for another sends it a report of its own latest call, and asks for
// one back. The answer shows whether the two agree on their calls. So there are no reports while
// all goes well, and a waiting rank talks only to those that it waits for.
//
// Closing exchanges reports too. That finds mismatches between ranks that only sent, and keeps a
// process alive until its data has arrived.
#pragma once

#include "collectives/call/job.hpp"
#include "collectives/group/members.hpp"
#include "collectives/observe/wait_root.hpp"

namespace ringlet {

struct Report {
  Record record;
  std::uint64_t finished = 0;  ///< The last call that the sender has finished.
  /// The sender has closed the communicator, and has nothing under way.
  std::uint8_t leaving = 0;
  std::uint8_t knows_you_leave = 0;
  std::uint8_t wants_answer = 0;
  std::array<std::uint8_t, 5> padding{};
  WaitRoot root = {};  ///< Where the sender's own waits lead: to the sender itself, if it has none.
};

/// An Error whose text names its call.
struct Blame : Error {
  using Error::Error;
};

/// Throws a Blame for whatever it finds wrong. The data lock guards it.
class Monitor {
 public:
  Monitor(Members& members, const Journal& journal, const Settings& settings, const WaitRoot& root)
      : members_(members), journal_(journal), settings_(settings), root_(root) {}

  void on_report(int rank, const Report& theirs);
  Report report() const { return {journal_.latest(), journal_.finished(), leaving_}; }

  /// Call it every tick, with all that the communicator waits for.
  void judge(std::vector<Wait> waits, Duration now);
  /// The ranks from the last `judge` that have kept the communicator waiting for 100 ms or more.
  std::vector<int> awaited(Duration now) const;
  /// The nearest root that the awaited ranks have reported.
  WaitRoot root_of_waits() const;
  /// Sends a report to the ranks that have lately asked for one.
  void tell_waiters();

  /// Begins to close: tells the ranks that this one has talked to. `has_left` turns true once they
  /// have finished all of this rank's calls.
  void leave();
  bool leaving() const { return leaving_; }
  bool has_left() const { return leaving_ && unconfirmed_.empty(); }

  /// `allreduce #412 on "world"`. With no job, the communicator alone.
  std::string describe(const Job* job) const;
  Error explain(Flaw flaw, int sender, const Job* job) const;

  std::optional<Duration> own_timeout;  ///< Overrides Settings::timeout.

 private:
  struct Watch {
    Duration since{};
    std::optional<Duration> last_asked = {};
    std::optional<Duration> disputed_since = {};
    bool answered = false;
    std::optional<Duration> unanswered_since = {};
    WaitRoot root = {};
  };

  void compare(int rank, const Record& theirs);
  void ask(int rank);
  void resolve_any_source(std::vector<Wait>& waits, Duration now);
  void judge_rank(const Wait& wait, Watch& watch, Duration now);
  void judge_deadline(std::span<const Wait> waits, Duration now);
  std::string describe_root(std::span<const int> named) const;
  const Report& report_of(int rank) const;
  bool has_gone(int rank) const;
  bool cause_may_follow(int rank, Duration now);
  [[noreturn]] void blame(ErrorCode code, const Job* job, std::vector<int> ranks,
                          std::string_view what) const;

  Members& members_;
  const Journal& journal_;
  const Settings& settings_;
  const WaitRoot& root_;  // Where the whole process's waits lead.
  Duration now_{};
  std::map<int, Duration> askers_;  // When each last asked.
  std::map<int, Report> reports_;
  std::map<int, Watch> watches_;
  std::map<int, Duration> goodbyes_;  // When each was first seen.
  std::optional<Duration> roll_call_since_;
  bool leaving_ = false;
  std::optional<Duration> leaving_since_;
  std::vector<int> unconfirmed_;
};

}  // namespace ringlet
