// Owns a process's flows, groups and membership, and the threads that drive them.
//
// A thread that waits for a call drives that call's group, and those that nobody waits for. The
// progress thread drives non-blocking calls while nobody waits, and runs their callbacks. The
// ticker answers reports and keeps deadlines. The control thread runs the membership alone.
#pragma once

#include "collectives/observe/python_stack.hpp"
#include "collectives/runtime/backoff.hpp"
#include "collectives/runtime/registry.hpp"

namespace ringlet {

/// The data lock. It guards the bookkeeping of calls, flows and handles. Nobody holds it while
/// waiting, in a codec, or for long arithmetic. There is only one, because a short call could not
/// afford an atomic exchange for each group, flow and UCX worker.
extern constinit FairMutex data_mutex;
/// Lets a thread read a handle without the data lock, as from inside a codec. `close` takes both.
extern std::recursive_mutex handle_mutex;

/// All methods but the constructor and start_threads need the data lock. A method that waits
/// releases it meanwhile.
class Runtime {
 public:
  using Time = Scheduler::Time;
  static constexpr Time kForever = Time::max();

  /// The runtime must outlast its threads, which end soon after `stop`.
  Runtime(ProcessId id, Scheduler& scheduler, Links& links);
  /// Starts the control thread and the ticker, unless they are already running.
  void start_threads();
  /// For the process's exit. With `finishes`, non-blocking calls that are under way run to their
  /// end. Otherwise they fail.
  void stop(bool finishes);
  bool stopped() const { return stopped_; }

  Transport& transport() { return transport_; }
  Membership& membership() { return membership_; }
  /// Brings the flows up to date with the control thread.
  void take_news();
  /// The processes that this one has expelled.
  std::vector<ProcessId> expelled();
  /// As the handshake's Introduce.
  void introduce(ProcessId id, bool is_neighbour, Dial dial);
  std::shared_ptr<Context> add(GroupSpec spec);
  /// As add, for a first communicator. It waits a little for the nearest ranks to connect.
  std::shared_ptr<Context> add_first(GroupSpec spec);

  /// How often a waiter spins before it yields: enough for a peer to answer, and about the cost of
  /// a few context switches. Zero on a shared CPU, where spinning would keep the peer from running.
  int spins_for(const Group& group) const {
    return shares_cpu_ ? 0 : group.members().uses_network ? 64 : 150;
  }
  /// Runs blocking jobs, and returns the error if the communicator fails meanwhile. It throws if
  /// the communicator had already failed or closed, or if the wait is interrupted.
  std::optional<Error> attempt(Context& context, std::span<Job> jobs);
  /// If it throws, nothing has begun.
  void start(const std::shared_ptr<Batch>& batch);
  /// False if the time ran out first.
  bool wait(const Batch& batch, Time time = kForever);
  void close(Context& context, bool waits);
  /// Serves the flows until `done` returns true, or `time` has passed.
  void linger(const std::function<bool()>& done, Time time = std::chrono::seconds(1));
  /// Tells the process's other threads of what the caller has just changed.
  void publish();

  // In voting.cpp.
  bool agree(Context& context, bool yes);
  std::shared_ptr<Context> shrink(Context& context);

  bool forked = false;  ///< This is the child of a fork, which has none of the threads.

 private:
  enum class Role : std::uint8_t {
    driver,    ///< Moves any call.
    stand_in,  ///< The ticker, while no other thread drives. It enters no codec.
    server,    ///< Moves none.
  };

  template <class Tick, class Wait>
  void keep_ticking(Tick tick, Wait wait);
  void control_loop();
  void ticker_loop();
  void tick(Duration now);

  void list(Context& context);
  bool poll(bool thorough, const Context* own, Role role = Role::driver);
  bool advance_all(const Context* own, Role role);
  bool serve();
  template <class Done>
  bool drive(Done done, Backoff backoff, Context* own, Time deadline);
  template <class Done>
  bool sleep_unless(Done done, Context* own, Time time, std::uint32_t& ticket);
  template <class Done>
  bool wait_until(Done done, Context& own, Time deadline = kForever);
  void wait_for(Context& context, const std::function<bool()>& done);
  void call_hook(Context& own);
  void yield();
  void hand_over();
  void progress_loop();
  void run_callback();

  // In reporting.cpp, for the ticker. Sampling is without the data lock.
  void follow_waits();
  void answer_questions();
  void sample_links(Duration now);

  void run_vote(Context& context, Vote vote);
  bool is_unanimous(Context& context, bool yes);

  Scheduler& scheduler_;
  Links& links_;
  Doorbell& bell_;
  Membership membership_;
  Transport transport_;
  observe::Observer observer_;
  Workers workers_{scheduler_};
  Services services_;
  Registry registry_;
  std::vector<Context*> listed_;  // Those that may be busy. The registry keeps them alive.

  // The ticker's own.
  std::vector<std::pair<std::uint64_t, DoctorsQuestion>> questions_;
  observe::PythonStack python_stack_;
  Duration sampled_at_{};
  Duration links_taken_at_{};

  bool stopped_ = false;
  std::atomic<bool> threads_end_ = false;  // Written by stop. It publishes nothing.
  bool shares_cpu_ = false;
  int waiters_ = 0;          // Threads of the program that are inside a wait.
  int drivers_ = 0;          // Threads that are polling or asleep, and not in the program's code.
  bool was_driven_ = false;  // Since the last tick.
  std::size_t in_background_ = 0;  // Non-blocking batches under way.
  std::size_t urgent_ = 0;         // Those of them that are urgent.
  std::uint64_t handovers_ = 0;    // How often the program has left them to the progress thread.
  bool is_napping_ = false;        // The progress thread will soon look again by itself.
  std::deque<std::shared_ptr<Batch>> callbacks_;
  Doorbell work_{};  // For the progress thread.
  bool has_control_thread_ = false;
  bool has_ticker_ = false;
  bool has_progress_thread_ = false;
  std::uintptr_t progress_thread_ = 0;
};

}  // namespace ringlet
