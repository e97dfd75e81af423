// How long a thread has found nothing to do, and what it should do about it.
#pragma once

#include "collectives/runtime/scheduler.hpp"

namespace ringlet {

/// A waiter spins, then yields its CPU, then sleeps.
class Backoff {
 public:
  using Time = Scheduler::Time;
  enum Action { go_on, spin, yield, sleep };

  static constexpr std::chrono::milliseconds kYieldTime{2};

  Backoff(int spins, Time yield_time) : spins_(spins), yield_time_(yield_time) {}

  Action reset() {
    rounds_ = 0;
    return go_on;
  }
  Action next(Scheduler& scheduler) {
    if (++rounds_ <= spins_) return spin;
    now_ = scheduler.now();
    if (rounds_ == spins_ + 1) since_ = now_;
    return idle_time() < yield_time_ ? yield : sleep;
  }
  /// Whether it is time for a thorough poll, of all flows and not only those that calls wait for.
  bool look_around() const { return rounds_ > spins_ && (rounds_ - spins_) % 8 == 0; }

  Time idle_time() const { return now_ - since_; }

 private:
  long spins_;
  Time yield_time_;
  long rounds_ = 0;
  Time since_{};
  Time now_{};
};

}  // namespace ringlet
