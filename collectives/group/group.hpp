// The state of one communicator. All of it is guarded by the runtime's mutex.
#pragma once

#include "collectives/control/recovery.hpp"
#include "collectives/exec/matcher.hpp"
#include "collectives/exec/operation.hpp"
#include "collectives/exec/shortcut.hpp"
#include "collectives/group/monitor.hpp"

namespace ringlet {

class Runtime;

/// What a communicator hands down to those made from it.
struct Configuration {
  Settings settings;
  Overrides overrides{};
  std::function<void()> while_waiting;
};

class Context {
 public:
  Context(Runtime& runtime, Roster roster, std::string name,
          std::shared_ptr<const Configuration> configuration);

  Runtime& runtime() const { return runtime_; }
  const Members& members() const { return members_; }
  const Configuration& configuration() const { return *configuration_; }
  Traffic traffic() const { return recorder_.traffic(); }

  /// Checks and plans a call.
  void prepare(const Call& call, Job& job) { preparer_.prepare(call, job); }
  const Algorithm& algorithm_for(const Call& call) { return preparer_.algorithm_for(call); }
  /// For a blocking call. Returns the steps that are left, or kNotBegun.
  std::size_t try_shortcut(const Call& call, int spins);
  static constexpr std::size_t kNotBegun = SIZE_MAX;
  /// Lets the shortcut take the next call like this one, if it can.
  void aim_shortcut(const Call& call, const Job& job);
  /// As prepare, for a call that the shortcut has begun. Submit the job next.
  void resume(const Call& call, std::size_t steps_left, Job& job);
  /// Each job ends with Runtime::finish. Throws, and takes none, if the communicator has ended.
  void submit(std::span<Job> jobs, Completion& completion);
  /// Ends the receives that have not matched: one completion's, or all if it is null.
  void withdraw(const Completion* completion);

  /// A communicator of some of these ranks. Those that pass the same `key` for the same time get
  /// the same one.
  std::shared_ptr<Context> derive(std::span<const int> ranks, std::uint64_t key,
                                  std::string_view kind);
  /// Each rank's rank in the communicator that this one was made from.
  const std::vector<int>& parent_ranks() const { return parent_ranks_; }

  // In control/voting.cpp. These wait, and so let go of the runtime's lock.
  bool agree(bool yes);
  std::shared_ptr<Context> shrink();
  const Recovery& recovery() const { return recovery_; }

  bool advance();
  void on_post(const Post& post);
  void tick(Duration now);
  bool has_jobs() const { return first_ != nullptr || matcher_.busy(); }
  bool busy() const { return (!ended_ && (has_jobs() || closing_)) || is_voting(); }
  bool needs_network() const {
    return first_ != nullptr && members_.uses_network &&
           (first_->script || first_->prepared.plan->leaves_host);
  }
  /// Whether it waits for posts, which only a thorough poll brings.
  bool needs_posts() const { return matcher_.busy() || closing_ || is_voting(); }

  /// It ends once its jobs are done and the other ranks know. Ended and closed, it is retired.
  void close();
  /// Ends it at once, on all ranks. It can still agree and shrink.
  void give_up(const Error& error);
  void abort(std::string_view reason);
  /// In ties.cpp. A communicator that was made from this one is to fail with it.
  void tie(const std::shared_ptr<Context>& part);
  bool ended() const { return ended_; }
  bool closing() const { return closing_; }
  /// Says that the program has been told of the failure, if there is one.
  void mark_reported() { reported_ = failure_.has_value(); }
  void throw_unreported();
  /// Says that no handle is left to report a failure, so that a mismatch is logged instead.
  void abandon();

 private:
  [[noreturn]] void refuse_call();
  void log_unreported();
  void fail_tied();
  bool advance_collectives();
  Shortcut& shortcut_for(const Call& call) {
    const auto kind =
        static_cast<std::size_t>(call.collective) * 256 + static_cast<std::size_t>(call.op);
    return shortcuts_[mix(call.count, kind + call.root) % shortcuts_.size()];
  }
  std::shared_ptr<Context> make_child(std::span<const int> ranks, std::uint64_t id,
                                      std::string name);
  void on_notice(int rank, Notice notice, std::string_view body);
  bool recover();
  bool is_voting() const { return recovery_.vote_state().is_voting(); }
  void hold(Vote vote);
  bool is_unanimous(bool yes);
  void finish(Job& job, const Error* error);
  void end();
  void retire();
  /// Runs a function, and fails the communicator if it throws.
  template <class Function>
  void guarded(Function function);
  /// Runs a function, and puts the call's name before the text of an Error.
  template <class Function>
  void naming(const Job* job, Function function);

  Runtime& runtime_;
  std::shared_ptr<const Configuration> configuration_;
  Members members_;
  Preparer preparer_;
  Operation operation_;
  Matcher matcher_;
  Journal journal_;
  Monitor monitor_;
  Recovery recovery_;
  observe::Recorder recorder_;
  std::array<Shortcut, 16> shortcuts_;

  // Collectives in the order issued. The first is running, once the journal has it.
  Job* first_ = nullptr;
  Job* last_ = nullptr;
  bool running_ = false;
  bool closing_ = false;
  bool ended_ = false;
  bool retired_ = false;
  bool holds_vote_ = false;
  bool owes_shrink_ = false;  // Others called shrink where this rank called agree.
  bool reported_ = false;
  bool abandoned_ = false;
  std::optional<Error> failure_;
  std::map<std::uint64_t, std::uint64_t> derived_;  // How often each key has been used.
  std::vector<int> parent_ranks_;
  std::vector<std::weak_ptr<Context>> tied_;
};

inline std::size_t Context::try_shortcut(const Call& call, int spins) {
  const Shortcut& shortcut = shortcut_for(call);
  if (first_ != nullptr || closing_ || ended_ || !shortcut.takes(call)) return kNotBegun;
  const Record& record = journal_.begin(shortcut.prepared().signature, shortcut.prepared().digest);
  recorder_.begin_shortcut(shortcut.entry);
  const std::size_t steps_left = shortcut.run(call, record.history, spins);
  recorder_.end_shortcut(shortcut.entry, steps_left == 0);
  if (steps_left == 0) journal_.finish();
  return steps_left;
}

}  // namespace ringlet
