// How threads drive the runtime, and how they wait.
#include <sched.h>

#include "base/log.hpp"
#include "collectives/runtime/runtime.hpp"

namespace ringlet {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestSleep = 1s;
constexpr auto kLongestSleepWithHook = 1ms;
constexpr auto kGoodbyeTime = 1s;

thread_local bool on_progress_thread = false;

}  // namespace

inline void Runtime::activate(Context& context) {
  if (context.busy() && std::ranges::find(active_, &context) == active_.end())
    active_.push_back(&context);
}

// A quick poll looks only where calls wait. A thorough one also serves all peers and their posts.
// True if a call has moved.
bool Runtime::poll(bool thorough) {
  bool network = false;
  for (const Context* context : active_) {
    thorough |= context->needs_posts();
    network |= context->needs_network();
  }
  bool news = false;
  if (thorough) {
    news = transport_.serve() || !transport_.posts().empty();
    for (auto& posts = transport_.posts(); !posts.empty(); posts.pop_front()) {
      registry_.deliver(std::move(posts.front()));
    }
  }
  bool moved = advance_all();
  // Sending comes first, since a poll of the network is a system call.
  if (!moved && !thorough && network && transport_.network()->progress()) {
    news = true;
    moved = advance_all();
  }
  if (moved || news) publish();
  return moved;
}

inline bool Runtime::advance_all() {
  bool moved = false;
  for (std::size_t i = 0; i < active_.size();) {
    Context& context = *active_[i];
    if (context.busy()) moved |= context.advance();
    if (context.busy()) {
      ++i;
    } else {
      active_[i] = active_.back();
      active_.pop_back();
    }
  }
  return moved;
}

/// `caller` is null on the progress thread.
template <class Done>
bool Runtime::drive(Done done, Backoff backoff, Context* caller, Clock::time_point deadline) {
  const bool hooked = caller != nullptr && caller->configuration().while_waiting;
  std::uint32_t ticket = 0;
  while (true) {
    if (mutex_.wanted()) Unlocked{mutex_};
    const bool moved = poll(backoff.look_around());
    if (done()) return true;
    const Clock::duration left = deadline == kNever ? kLongestSleep : deadline - Clock::now();
    if (left <= 0s) return false;
    const Backoff::Action action = moved ? backoff.reset() : backoff.next();
    if (hooked && (backoff.look_around() || action == Backoff::sleep)) call_hook(*caller);

    if (action == Backoff::spin) {
      relax();
    } else if (action == Backoff::yield) {
      yield();
    } else if (action == Backoff::sleep) {
      const auto nap = std::min<Clock::duration>(backoff.idle_time() / 16, kLongestSleepWithHook);
      if (!sleep_unless(done, hooked ? std::min(left, nap) : left, ticket)) backoff.reset();
    }
  }
}

/// False if a call moved instead. `ticket` is the one that this thread last slept on.
template <class Done>
bool Runtime::sleep_unless(Done done, std::chrono::nanoseconds time, std::uint32_t& ticket) {
  if (const std::uint32_t last = std::exchange(ticket, transport_.bell().arm()); last != ticket) {
    time = std::min<std::chrono::nanoseconds>(time, Doorbell::kFirstSleep);
  }
  if (poll(true) || done()) return false;
  if (Network* network = transport_.network(); network != nullptr && ticker_) {
    if (!network->arm()) return true;
    ticker_->watch(network->event_fd());
  }
  const Unlocked sleeping(mutex_);
  transport_.bell().sleep(ticket, time);
  return true;
}

template <class Done>
bool Runtime::wait_until(Done done, Context& caller, Clock::time_point deadline) {
  struct Waiter {
    Runtime& runtime;
    ~Waiter() {
      if (--runtime.waiters_ == 0 && runtime.in_background_ > 0) runtime.wake_progress_thread();
    }
  };
  ++waiters_;
  const Waiter waiter{*this};
  try {
    return drive(done, Backoff(spins_for(caller), Backoff::kYieldTime), &caller, deadline);
  } catch (const std::exception& error) {
    caller.abort(error.what());  // Once the caller has an error, its buffers are its own again.
    throw;
  }
}

void Runtime::yield() {
  mutex_.unlock();
  sched_yield();
  mutex_.lock();
  cpu_.note_yield();
}

void Runtime::call_hook(Context& caller) {
  if (stopped_) return;
  try {
    const Unlocked outside(mutex_);
    caller.configuration().while_waiting();
  } catch (...) {
    caller.abort("its wait was interrupted");
    caller.mark_reported();
    publish();
    throw;
  }
}

Status Runtime::run_the_rest(Context& context, const Call& call, std::size_t steps_left) {
  Job job;
  if (steps_left == Context::kNotBegun) {
    context.prepare(call, job);
    context.aim_shortcut(call, job);
  } else {
    context.resume(call, steps_left, job);
  }
  run(context, {&job, 1});
  return job.status;
}

void Runtime::run(Context& context, std::span<Job> jobs) {
  if (const std::optional<Error> error = attempt(context, jobs)) {
    context.mark_reported();
    throw Error(*error);
  }
}

std::optional<Error> Runtime::attempt(Context& context, std::span<Job> jobs) {
  Completion completion;
  context.submit(jobs, completion);
  activate(context);
  wait_until([&] { return completion.pending == 0; }, context, kNever);
  return std::move(completion.error);
}

void Runtime::start(const std::shared_ptr<Batch>& batch) {
  if (!progress_thread_.joinable() && !stopped_) {
    progress_thread_ = start_thread("ringlet-calls", [this] { carry_on(); });
  }
  batch->callback_due = batch->callback != nullptr;
  batch->context->submit(batch->jobs, batch->completion);
  activate(*batch->context);
  ++in_background_;
  if (batch->completion.pending == 0) return finish_batch(batch);
  batch->completion.batch = batch;
  poll(false);
  if (batch->completion.pending > 0 && waiters_ == 0) wake_progress_thread();
}

bool Runtime::wait(const Batch& batch, Clock::time_point deadline) {
  const auto done = [&] {
    return batch.completion.pending == 0 && (!batch.callback_due || on_progress_thread || stopped_);
  };
  return done() || wait_until(done, *batch.context, deadline);
}

void Runtime::wait(Context& context, const std::function<bool()>& done) {
  activate(context);
  wait_until([&] { return done(); }, context, kNever);
}

void Runtime::close(Context& context, bool wait) {
  context.close();
  activate(context);
  poll(true);
  publish();
  if (wait) this->wait(context, [&] { return context.ended(); });
}

void Runtime::say_goodbye(std::span<const std::shared_ptr<Context>> contexts) {
  for (const auto& context : contexts) close(*context, true);
  transport_.say_goodbye(pack(Notice::goodbye));
  const Clock::time_point deadline = Clock::now() + kGoodbyeTime;
  for (poll(true); !transport_.settled() && Clock::now() < deadline; poll(true)) {
    std::this_thread::sleep_for(200us);
  }
}

void Runtime::finish_batch(std::shared_ptr<Batch> batch) {
  --in_background_;
  if (!batch->callback_due) return;
  if (batch->completion.error) batch->context->mark_reported();
  callbacks_.push_back(std::move(batch));
  wake_progress_thread();
}

void Runtime::wake_progress_thread() {
  work_.notify_one();
  publish();
}

void Runtime::carry_on() {
  on_progress_thread = true;
  const auto should_drive = [&] {
    return in_background_ > 0 && waiters_ == 0 && callbacks_.empty() && !stopped_;
  };
  std::unique_lock lock(mutex_);
  while (!stopped_) {
    try {
      if (!callbacks_.empty()) {
        run_callback();
      } else if (should_drive()) {
        // It shares its CPU with a thread that computes, and after a yield would get it back only a
        // whole time slice later.
        drive([&] { return !should_drive(); }, Backoff(0, 0s), nullptr, kNever);
      } else {
        work_.wait(lock);
      }
    } catch (const std::exception& error) {
      log(LogLevel::warning, "the progress thread met an error: {}", error.what());
    }
  }
}

void Runtime::run_callback() {
  const std::shared_ptr<Batch> batch = std::move(callbacks_.front());
  callbacks_.pop_front();
  try {
    const Unlocked outside(mutex_);
    const std::optional<Error>& error = batch->completion.error;
    std::exchange(batch->callback, nullptr)(error ? &*error : nullptr);
  } catch (...) {
    log(LogLevel::warning, "a completion callback threw an exception, which is dropped");
  }
  batch->callback_due = false;
  publish();
}

}  // namespace ringlet
