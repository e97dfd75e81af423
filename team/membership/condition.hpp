// A mutex and a condition variable on a Scheduler's clock, so that a simulator can run them.
#pragma once

#include <mutex>
#include <optional>

#include "collectives/runtime/scheduler.hpp"

namespace ringlet::team {

using Time = Scheduler::Time;

/// Any thread may use it. The functions that it is given run under the lock, and must not wait.
class Condition {
 public:
  explicit Condition(Scheduler& scheduler) : scheduler(scheduler) {}

  template <class Read>
  auto read(const Read& read) const {
    const std::lock_guard lock(mutex_);
    return read();
  }
  /// Wakes all that wait.
  template <class Change>
  void change(const Change& change) {
    read(change);
    bell_.ring();
  }
  /// False if the time ran out first.
  template <class Done>
  bool wait(const Done& done, std::optional<Time> time = {}) {
    const Time end = time ? scheduler.now() + *time : Time::max();
    while (true) {
      const std::uint32_t ticket = bell_.arm();
      if (read(done)) return true;
      const Time left = end - scheduler.now();
      if (left <= Time()) return false;
      scheduler.sleep(bell_, ticket, std::min<Time>(left, std::chrono::hours(1)));
    }
  }

  Scheduler& scheduler;

 private:
  mutable std::mutex mutex_;
  Doorbell bell_{};
};

}  // namespace ringlet::team
