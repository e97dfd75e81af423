// One communicator: it orders its calls, runs them, and ends them all if one fails.
// The data lock guards it.
#pragma once

#include "collectives/call/preparer.hpp"
#include "collectives/control/membership.hpp"
#include "collectives/exec/matcher.hpp"
#include "collectives/group/monitor.hpp"
#include "collectives/group/repeat.hpp"
#include "collectives/observe/observer.hpp"

namespace ringlet {

/// What a communicator hands down to those made from it.
struct Configuration {
  Settings settings;
  Overrides overrides{};
  std::function<void()> while_waiting;
};

/// What the groups of a process share. The runtime owns it all.
struct Services {
  FairMutex& mutex;  ///< The data lock.
  Transport& transport;
  Membership& membership;
  observe::Observer& observer;
  Workers& workers;
  Duration now{};                                    ///< Of the latest tick.
  std::deque<std::shared_ptr<Batch>> finished = {};  ///< For the runtime to collect.
};

/// All that a new group is made from.
struct GroupSpec {
  Roster roster;
  std::string name;
  std::shared_ptr<const Configuration> configuration;
  /// Each rank's number in the parent communicator. Empty if there is no parent.
  std::vector<int> parent_ranks = {};
  std::optional<Duration> timeout = {};  ///< Overrides Settings::timeout.
};

class Group {
 public:
  Group(Services& services, GroupSpec spec);

  const Members& members() const { return members_; }
  const Configuration& configuration() const { return *configuration_; }
  const std::vector<int>& parent_ranks() const { return parent_ranks_; }
  Traffic traffic() const { return recorder_.traffic(); }
  void set_timeout(Duration timeout);
  Preparer& preparer() { return preparer_; }
  /// Using the result needs the control lock.
  Recovery& recovery() { return *recovery_; }

  enum class Start : std::uint8_t { not_begun, begun, done };
  /// The fast path: runs a blocking call that repeats an earlier short one. Returns `not_begun` for
  /// any other call, and `begun` if a step had to wait for more than `spins`.
  Start try_repeat(const Call& call, int spins);
  /// Makes the job for a blocking call that try_repeat has not done. Submit it next.
  void prepare_rest(const Call& call, Start start, Job& job);
  /// Throws, and takes no job, if the communicator has failed or is closed.
  void submit(std::span<Job> jobs, Completion& completion);
  /// Ends those of the jobs that are receives and have not matched.
  void withdraw(std::span<Job> jobs);
  void withdraw_all();
  /// Throws as submit does.
  void require_open();

  /// Describes a new communicator of some of these ranks. A rank's nth call with the same ranks and
  /// key pairs up with the other ranks' nth.
  GroupSpec derive(std::span<const int> ranks, std::uint64_t key, std::string_view kind);
  GroupSpec spec_for(std::vector<int> ranks, std::uint64_t id, std::string name) const;

  /// Moves the group's calls on, and returns true if anything moved. It releases the data lock for
  /// long work. If another thread calls it meanwhile, it returns at once.
  bool advance();
  void on_post(const Post& post);
  void on_failure(const News::Failed& news);
  /// `is_awaited` says that a thread has waited for it since the last tick.
  void tick(bool is_awaited);
  /// Where this group's waits lead. Empty unless the program waits for a stalled call.
  std::optional<WaitRoot> root_of_waits() const;
  /// Tells the ranks that wait for this one of the process's new root.
  void tell_waiters();
  bool has_messages() const { return matcher_.busy(); }
  bool has_jobs() const { return first_ != nullptr || matcher_.busy(); }
  std::vector<Job*> jobs() const;
  /// Whether advancing it may enter a codec, which can take any time.
  bool runs_codec() const { return first_ != nullptr && first_->prepared.signature.codec != 0; }
  bool is_driven() const { return driven_; }
  bool busy() const { return !ended_ && (has_jobs() || closing_ || remote_failure_); }
  bool needs_network() const {
    return first_ != nullptr && members_.uses_network &&
           (first_->script || first_->prepared.plan->leaves_host);
  }
  /// Whether it waits for posts, which only a thorough poll brings.
  bool needs_posts() const { return matcher_.busy() || closing_; }

  /// Begins to close. The group ends once its jobs are done and the other ranks know. A group that
  /// is both closed and ended is retired, and the registry drops it.
  void close();
  /// Fails the communicator on all ranks. The group ends once no thread is driving it, but can
  /// still agree and shrink.
  void fail(const Error& error);
  void abort(std::string_view reason);
  /// Makes `part`, which was derived from this communicator, fail whenever this one does.
  void tie(const std::shared_ptr<Group>& part);
  bool closing() const { return closing_; }
  bool failed() const { return failure_.has_value(); }
  bool ended() const { return ended_; }
  bool retired() const { return retired_; }
  Report report() const { return monitor_.report(); }

  /// Says that the program has been told of the failure, if there is one.
  void mark_reported() { reported_ = failed(); }
  void throw_unreported();
  /// Says that no handle is left to report a failure, so that a mismatch is logged instead.
  void abandon();

 private:
  Repeat& repeat_for(const Call& call) {
    const auto kind =
        static_cast<std::size_t>(call.collective) * 256 + static_cast<std::size_t>(call.op);
    return repeats_[mix(call.count, kind + call.root) % repeats_.size()];
  }
  bool advance_collectives();
  bool begin_phase();
  void finish(Job& job, const Error* error);
  void log_unreported();
  void fail_tied();
  void end();
  void retire();
  /// Runs a function for a job or for none, and fails the communicator if it throws.
  template <class Function>
  void guarded(const Job* job, Function function);
  void fail_with_current_exception(const Job* job);
  Error explain(const News::Failed& news) const;

  Services& services_;
  std::shared_ptr<const Configuration> configuration_;
  Members members_;
  std::vector<int> parent_ranks_;
  Preparer preparer_;
  Operation operation_;
  Matcher matcher_;
  Journal journal_;
  Monitor monitor_;
  observe::Recorder recorder_;
  std::optional<Recovery> recovery_;  // It is made under the control lock.
  std::array<Repeat, 16> repeats_;

  // Collectives in the order issued. The first is running, once the journal has it.
  Job* first_ = nullptr;
  Job* last_ = nullptr;
  bool running_ = false;
  // For a running job that has a script.
  Sequence sequence_;
  PreparedPlan phase_plan_;
  Binding phase_binding_;
  std::uint64_t seed_ = 0;

  bool driven_ = false;  // A thread is in advance, perhaps without the lock.
  bool closing_ = false;
  bool ended_ = false;
  bool retired_ = false;
  bool reported_ = false;
  bool abandoned_ = false;
  std::optional<Error> failure_;
  std::optional<News::Failed>
      remote_failure_;  // Another rank's failure. Calls first use what has arrived.
  std::map<std::uint64_t, std::uint64_t> derived_;  // How often each key has been used.
  std::vector<std::weak_ptr<Group>> tied_;
};

}  // namespace ringlet
