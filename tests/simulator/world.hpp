// Simulated time, and processes whose threads are fibers. One real thread runs them all, in an
// order that follows from the seed alone.
#pragma once

#include <ucontext.h>

#include <list>
#include <memory>
#include <queue>
#include <random>

#include "collectives/runtime/scheduler.hpp"

namespace ringlet::sim {

using namespace std::chrono_literals;
using Time = Scheduler::Time;

class World {
 public:
  explicit World(std::uint64_t seed) : random_(seed) {}

  Time now() const { return now_; }
  void after(Time delay, std::function<void()> action);
  /// Runs until the condition holds. False if the time runs out first.
  bool run_until(const std::function<bool()>& done, Time limit);

  std::uint64_t below(std::uint64_t limit) { return random_() % limit; }
  bool one_in(std::uint64_t cases) { return below(cases) == 0; }
  Time up_to(Time most) { return Time(below(most.count() + 1)); }
  /// A digest of the time of every event so far.
  std::uint64_t trace() const { return trace_; }

 private:
  struct Event {
    bool operator<(const Event& other) const {
      return std::pair(time, order) > std::pair(other.time, other.order);
    }
    Time time;
    std::uint64_t order;
    mutable std::function<void()> action;
  };

  std::mt19937_64 random_;
  Time now_{};
  std::uint64_t events_so_far_ = 0;
  std::uint64_t trace_ = 0;
  std::priority_queue<Event> events_;
};

/// One process's threads. A thread runs until it yields or sleeps, and wakes a little late.
class Threads final : public Scheduler {
 public:
  explicit Threads(World& world);
  ~Threads() override;

  Time now() override { return world_.now(); }
  bool yield() override;
  void sleep(Doorbell& bell, std::uint32_t ticket, Time time) override;
  void start_thread(const char* name, std::function<void()> body) override;
  std::uintptr_t thread_id() override;

  /// The process whose thread is running.
  static Threads& current();
  void sleep_for(Time time);
  /// Rings one of the process's bells from outside it.
  void ring(Doorbell& bell);
  /// As SIGSTOP and SIGCONT, but they nest.
  void pause() { ++pauses_; }
  void resume();
  bool have_ended() const { return fibers_.empty(); }

 private:
  struct Fiber;

  static void enter();
  void wake(const std::shared_ptr<Fiber>& fiber, Time delay);
  void run(const std::shared_ptr<Fiber>& fiber);
  void wake_the_rung();

  World& world_;
  const Time lateness_;
  const bool shares_cpu_;
  int pauses_ = 0;
  std::list<std::shared_ptr<Fiber>> fibers_;
  std::shared_ptr<Fiber> running_;
};

}  // namespace ringlet::sim
