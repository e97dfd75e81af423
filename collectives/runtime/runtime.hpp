// The process's one runtime: its transport, its communicators, and the threads that drive them.
//
// One mutex guards it all. Whichever thread holds it advances every communicator, so waiting for
// one request advances all. A control thread takes it every tick, so peers are answered while the
// program computes. A progress thread carries non-blocking calls on and runs their callbacks.
#pragma once

#include <condition_variable>
#include <thread>

#include "collectives/group/group.hpp"
#include "collectives/group/registry.hpp"
#include "collectives/observe/observer.hpp"
#include "collectives/runtime/backoff.hpp"
#include "collectives/runtime/ticker.hpp"

namespace ringlet {

class Runtime {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr Clock::time_point kNever = Clock::time_point::max();

  /// Made on first use, and stopped when the process exits. The child of a fork gets a new one.
  static Runtime& instance();
  /// Throws in the child of a fork.
  [[nodiscard]] std::unique_lock<FairMutex> lock() {
    if (forked_)
      fail(ErrorCode::invalid_argument, "a communicator cannot be used in the child of a fork");
    return std::unique_lock(mutex_);
  }
  bool forked() const { return forked_; }

  // All that follows needs the lock. What waits lets go of it meanwhile.

  Transport& transport() { return transport_; }
  observe::Observer& observer() { return observer_; }
  std::shared_ptr<Context> join(const Bootstrap& bootstrap, std::string name,
                                std::shared_ptr<const Configuration> configuration,
                                const std::string& problem);
  std::shared_ptr<Context> add(Roster roster, std::string name,
                               std::shared_ptr<const Configuration> configuration);
  void retire(std::uint64_t id, ClosedGroupRecord record) {
    registry_.retire(id, std::move(record));
  }

  Status run(Context& context, const Call& call) {
    const std::size_t steps_left = context.try_shortcut(call, spins_for(context));
    return steps_left == 0 ? Status{} : run_the_rest(context, call, steps_left);
  }
  void run(Context& context, std::span<Job> jobs);
  /// As run, but returns the communicator's failure. What it throws is the caller's own.
  std::optional<Error> attempt(Context& context, std::span<Job> jobs);
  void start(const std::shared_ptr<Batch>& batch);
  /// False if the deadline came first.
  bool wait(const Batch& batch, Clock::time_point deadline = kNever);
  void wait(Context& context, const std::function<bool()>& done);
  void close(Context& context, bool wait);
  int spins_for(const Context& caller) const { return cpu_.spins(caller.members().uses_network); }
  /// Wakes the process's other threads, to see what the caller has just changed.
  void publish() { transport_.bell().ring(); }

  /// For a context: one job has ended.
  void finish(Job& job, const Error* error) {
    Completion& completion = *job.completion;
    if (error != nullptr && !completion.error) completion.error = *error;
    if (--completion.pending == 0 && completion.batch) finish_batch(std::move(completion.batch));
  }

 private:
  Runtime();
  void meet(Context& context);
  void stop();
  void say_goodbye(std::span<const std::shared_ptr<Context>> contexts);

  Status run_the_rest(Context& context, const Call& call, std::size_t steps_left);
  void activate(Context& context);
  bool poll(bool thorough);
  bool advance_all();
  void tick(Duration now);
  template <class Done>
  bool drive(Done done, Backoff backoff, Context* caller, Clock::time_point deadline);
  template <class Done>
  bool sleep_unless(Done done, std::chrono::nanoseconds time, std::uint32_t& ticket);
  template <class Done>
  bool wait_until(Done done, Context& caller, Clock::time_point deadline);
  void call_hook(Context& caller);
  void yield();

  void finish_batch(std::shared_ptr<Batch> batch);
  void wake_progress_thread();
  void carry_on();
  void run_callback();

  FairMutex mutex_;
  bool forked_ = false;
  bool stopped_ = false;
  Transport transport_;
  observe::Observer observer_;
  Registry registry_;
  std::vector<Context*> active_;  // Those that may be busy. The registry keeps them alive.
  CpuSense cpu_;

  int waiters_ = 0;                // Threads of the program that drive the runtime now.
  std::size_t in_background_ = 0;  // Non-blocking batches under way.
  std::deque<std::shared_ptr<Batch>> callbacks_;
  std::condition_variable_any work_;  // For the progress thread.
  std::thread progress_thread_;
  std::optional<Ticker> ticker_;
};

}  // namespace ringlet
