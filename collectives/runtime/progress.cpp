// How threads drive the runtime, and how they wait.
#include "base/log.hpp"
#include "collectives/runtime/runtime.hpp"

namespace ringlet {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestSleep = 1s;
constexpr auto kLongestSleepWithHook = 1ms;
constexpr auto kNap = 500us;

bool is_long(const Job& job) {
  const Binding& binding = job.binding;
  return std::max(binding.input.total, binding.output.total) * binding.item_size >= 1 << 20;
}

/// Adds to a count for a scope.
class Counted {
 public:
  explicit Counted(int& count, int step = 1) : count_(count), step_(step) { count_ += step_; }
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;
  ~Counted() { count_ -= step_; }

 private:
  int& count_;
  int step_;
};

}  // namespace

void Runtime::list(Context& context) {
  if (context.is_listed || context.ended()) return;
  listed_.push_back(&context);
  context.is_listed = true;
}

// A quick poll looks only where calls wait. A thorough one also serves all flows and their posts.
// True if a call has moved.
bool Runtime::poll(bool thorough, const Context* own, Role role) {
  bool network = false;
  for (const Context* context : listed_) {
    thorough |= context->needs_posts();
    network |= context->needs_network();
  }
  bool news = (thorough || membership_.has_news()) && serve();
  bool moved = advance_all(own, role);
  // Sending comes first, since a poll of the network is a system call.
  if (!moved && !thorough && network && links_.progress(false)) {
    for (std::size_t i = 0; i < workers_.size() && links_.progress(false);)
      ++i;  // Fetch up to one more message for each worker.
    news = true;
    moved = advance_all(own, role);
  }
  if (moved || news) publish();
  return moved;
}

// Fetches the news before reading the flows, and acts on it afterwards. So a process's last
// messages are taken in before it counts as lost.
bool Runtime::serve() {
  News news;
  if (membership_.has_news()) {
    const auto control = membership_.lock();
    news = membership_.take_news();
  }
  bool moved = transport_.serve();
  for (auto& posts = transport_.posts(); !posts.empty(); moved = true) {
    Post post = std::move(posts.front());
    posts.pop_front();
    registry_.deliver(std::move(post));
  }
  for (const auto& [id, peer] : news.peers) {
    if (const auto flow = transport_.find(id)) flow->take_news(peer);
  }
  for (const News::Failed& failed : news.failures) {
    if (Group* group = registry_.find(failed.id)) group->on_failure(failed);
  }
  return moved || !news.failures.empty();
}

void Runtime::take_news() {
  if (membership_.has_news() && serve()) publish();
}

// While a group lets go of the lock, other threads may change the list, so that this skips an
// entry. That is harmless: something has then moved, and the caller polls again.
bool Runtime::advance_all(const Context* own, Role role) {
  bool moved = false;
  for (std::size_t i = 0; i < listed_.size() && role != Role::server; ++i) {
    Context& context = *listed_[i];
    const bool is_anothers = context.is_driven() || (&context != own && context.drivers > 0);
    if (!context.busy() || is_anothers || (role == Role::stand_in && context.runs_codec()))
      continue;
    context.driver = scheduler_.thread_id();
    moved |= context.advance();
  }
  was_driven_ |= role == Role::driver;
  std::erase_if(listed_, [](Context* context) { return !(context->is_listed = context->busy()); });
  return moved;
}

void Runtime::publish() {
  for (auto& finished = services_.finished; !finished.empty(); finished.pop_front()) {
    const std::shared_ptr<Batch>& batch = finished.front();
    --in_background_;
    urgent_ -= batch->is_urgent ? 1 : 0;
    if (!batch->callback_due) continue;
    if (batch->completion.error) batch->context->mark_reported();
    callbacks_.push_back(batch);
    work_.ring();
  }
  bell_.ring();
}

/// `own` is null on the progress thread.
template <class Done>
bool Runtime::drive(Done done, Backoff backoff, Context* own, Time deadline) {
  const Counted driving(drivers_);
  const bool hooked = own != nullptr && own->configuration().while_waiting;
  std::uint32_t ticket = 0;
  while (true) {
    if (data_mutex.wanted()) Unlocked{data_mutex};
    const bool moved = poll(backoff.look_around(), own);
    if (done()) return true;
    const Time left = deadline == kForever ? kLongestSleep : deadline - scheduler_.now();
    if (left <= 0s) return false;
    const Backoff::Action action = moved ? backoff.reset() : backoff.next(scheduler_);
    if (hooked && (backoff.look_around() || action == Backoff::sleep)) call_hook(*own);

    if (action == Backoff::spin) {
      relax();
    } else if (action == Backoff::yield) {
      yield();
    } else if (action == Backoff::sleep) {
      const auto nap = std::min<Time>(backoff.idle_time() / 16, kLongestSleepWithHook);
      if (!sleep_unless(done, own, hooked ? std::min(left, nap) : left, ticket)) backoff.reset();
    }
  }
}

/// False if a call moved instead. `ticket` is the one that this thread last slept on.
template <class Done>
bool Runtime::sleep_unless(Done done, Context* own, Time time, std::uint32_t& ticket) {
  if (const std::uint32_t last = std::exchange(ticket, bell_.arm()); last != ticket)
    time = std::min<Time>(time, Doorbell::kFirstSleep);
  {
    const auto control = membership_.lock();
    membership_.poll();  // A neighbour's letter rings our bell, and not the control thread's.
  }
  if (poll(true, own) || done()) return false;
  if (!links_.arm()) return true;
  const Unlocked sleeping(data_mutex);
  scheduler_.sleep(bell_, ticket, time);
  return true;
}

template <class Done>
bool Runtime::wait_until(Done done, Context& own, Time deadline) {
  struct Waiter {
    Runtime& runtime;
    Context& own;
    bool is_timed;
    ~Waiter() {
      if (is_timed) runtime.observer_.waiting().leave(runtime.observer_.now());
      // What this thread leaves undone falls to the other waiters, or else to the progress thread.
      if (--own.drivers == 0 && own.busy()) runtime.bell_.ring();
      --runtime.waiters_;
      runtime.hand_over();
    }
  };
  ++waiters_;
  ++own.drivers;
  own.was_awaited = true;
  // A collective counts as waiting all the while, and a message only while a thread waits for it.
  const Waiter waiter{*this, own, own.has_messages() && !own.configuration().settings.for_team};
  if (waiter.is_timed) observer_.waiting().enter(observer_.now());
  try {
    return drive(done, Backoff(spins_for(own), Backoff::kYieldTime), &own, deadline);
  } catch (...) {  // Once the caller has an error, its buffers are its own again.
    own.abort("its wait was interrupted");
    own.mark_reported();
    while (!own.ended()) yield();
    publish();
    throw;
  }
}

void Runtime::wait_for(Context& context, const std::function<bool()>& done) {
  wait_until([&] { return done(); }, context);
}

void Runtime::yield() {
  data_mutex.unlock();
  const bool shares_cpu = scheduler_.yield();
  data_mutex.lock();
  shares_cpu_ = shares_cpu;
}

void Runtime::call_hook(Context& own) {
  if (stopped_) return;
  const Counted away(drivers_, -1), from_own(own.drivers, -1);
  const Unlocked outside(data_mutex);
  own.configuration().while_waiting();
}

std::optional<Error> Runtime::attempt(Context& context, std::span<Job> jobs) {
  Completion completion;
  list(context);
  context.submit(jobs, completion);
  wait_until([&] { return completion.pending == 0; }, context);
  return std::move(completion.error);
}

void Runtime::start(const std::shared_ptr<Batch>& batch) {
  Context& context = *batch->context;
  if (!has_progress_thread_ && !stopped_)
    scheduler_.start_thread("ringlet-calls", [this] { progress_loop(); });
  has_progress_thread_ = true;
  list(context);
  batch->callback_due = batch->callback != nullptr;
  context.submit(batch->jobs, batch->completion);
  ++in_background_;
  batch->is_urgent = batch->callback_due || std::ranges::any_of(batch->jobs, is_long);
  urgent_ += batch->is_urgent ? 1 : 0;
  batch->completion.pending > 0 ? void(batch->completion.batch = batch)
                                : services_.finished.push_back(batch);
  try {
    const Counted driving(drivers_);
    poll(false, &context);
  } catch (const std::exception& error) {  // The calls have begun, so the request reports it.
    context.abort(error.what());
  }
  publish();
  hand_over();
}

// Waking the progress thread takes longer than a short call, for which the program often waits at
// once. So while short calls follow each other, that thread naps, and takes over only those that
// the program has left alone for a whole nap.
void Runtime::hand_over() {
  if (in_background_ == 0 || waiters_ > 0) return;
  ++handovers_;
  if (!is_napping_ || urgent_ > 0) work_.ring();
}

bool Runtime::wait(const Batch& batch, Time time) {
  const auto done = [&] {
    return batch.completion.pending == 0 &&
           (!batch.callback_due || stopped_ || scheduler_.thread_id() == progress_thread_);
  };
  if (!services_.finished.empty()) publish();
  const bool limited = time < std::chrono::years(100);
  return done() || wait_until(done, *batch.context, limited ? scheduler_.now() + time : kForever);
}

void Runtime::close(Context& context, bool waits) {
  list(context);
  context.close();
  if (!context.has_jobs()) context.advance();
  publish();
  if (waits) wait_for(context, [&] { return context.ended(); });
}

void Runtime::progress_loop() {
  const auto should_drive = [&] {
    return in_background_ > 0 && waiters_ == 0 && callbacks_.empty() && !stopped_;
  };
  const std::lock_guard lock(data_mutex);
  progress_thread_ = scheduler_.thread_id();
  std::uint64_t seen = handovers_;
  const auto holds_back = [&] { return seen != handovers_ && urgent_ == 0; };
  const auto sleep = [&](Time time) {
    const std::uint32_t ticket = work_.arm();
    const Unlocked idle(data_mutex);
    scheduler_.sleep(work_, ticket, time);
  };
  for (bool has_napped = false; !stopped_;) {
    try {
      if (!callbacks_.empty()) {
        run_callback();
      } else if (should_drive() && !holds_back()) {
        // Sleep without spinning or yielding. This thread shares its CPU with one that computes,
        // and after a yield would get it back only a whole time slice later.
        drive([&] { return !should_drive() || holds_back(); }, Backoff(0, 0s), nullptr, kForever);
        has_napped = false;
      } else if (std::exchange(seen, handovers_) != handovers_ || !has_napped) {
        has_napped = is_napping_ = true;
        sleep(kNap);
        is_napping_ = false;
      } else {
        sleep(1h);
        seen = handovers_;
        has_napped = false;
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
    const Unlocked outside(data_mutex);
    const std::optional<Error>& error = batch->completion.error;
    std::exchange(batch->callback, nullptr)(error ? &*error : nullptr);
  } catch (...) {
    log(LogLevel::warning, "a completion callback threw an exception, which is dropped");
  }
  batch->callback_due = false;
  publish();
}

}  // namespace ringlet
