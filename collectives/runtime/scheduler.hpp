// The run time's clock and threads. A simulator can stand in for them.
#pragma once

#include <functional>

#include "shm/doorbell.hpp"

namespace ringlet {

class Scheduler {
 public:
  using Time = std::chrono::nanoseconds;

  Scheduler() = default;
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  virtual ~Scheduler() = default;

  virtual Time now() = 0;
  /// Returns whether this thread's recent yields have let others run, so that it shares its CPU.
  virtual bool yield() = 0;
  /// As Doorbell::sleep.
  virtual void sleep(Doorbell& bell, std::uint32_t ticket, Time time) = 0;
  /// Nobody joins the thread.
  virtual void start_thread(const char* name, std::function<void()> body) = 0;
  virtual std::uintptr_t thread_id() = 0;
};

/// The operating system's. It is never destroyed.
Scheduler& system_scheduler();

}  // namespace ringlet
