// Lets threads sleep until another thread or process has work for them.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "base/fences.hpp"

namespace ringlet {

/// A sleeper arms the bell, checks for work once more, and then sleeps on its ticket. A waker
/// publishes the work and rings.
///
/// Wakers use no fence, because one would cost a tenth of a short call. A waker may therefore find
/// the bell unarmed just before its work becomes visible, and wake nobody. So the first sleep on a
/// ticket must not outlast kFirstSleep.
class Doorbell {
 public:
  static constexpr std::chrono::microseconds kFirstSleep{500};

  std::uint32_t arm();
  /// Returns when the bell has rung since the ticket was given, when the time is up, or spuriously.
  void sleep(std::uint32_t ticket, std::chrono::nanoseconds time);
  /// One load, unless someone has armed the bell.
  void ring() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (const std::uint32_t seen = word_.load(std::memory_order_relaxed); seen % 2 == 1) wake(seen);
  }

 private:
  void wake(std::uint32_t seen);

  // A sleeper makes it odd, a waker the next even number. The work has its own atomics.
  std::atomic<std::uint32_t> word_;
};

}  // namespace ringlet
