#pragma once

#include <atomic>
#include <mutex>
#include <thread>

namespace ringlet {

/// A mutex on which a thread cannot starve others by locking it again and again. A lock and unlock
/// cost one atomic exchange, where std::mutex costs two. Waiters poll, so the holder should unlock
/// soon after wanted() becomes true.
class FairMutex {
 public:
  [[gnu::always_inline]] void lock() {
    if (wanted() || !try_take()) queue_up();
  }
  /// For a caller that may have interrupted the holder, and would then wait forever.
  /// std::unique_lock's timed constructor calls it.
  bool try_lock_for(std::chrono::milliseconds time) {
    for (const auto end = std::chrono::steady_clock::now() + time; !try_take();
         std::this_thread::yield()) {
      if (std::chrono::steady_clock::now() > end) return false;
    }
    return true;
  }
  void unlock() { held_.store(false, std::memory_order_release); }
  bool wanted() const { return queued_.load(std::memory_order_relaxed) > 0; }

 private:
  bool try_take() { return !held_.exchange(true, std::memory_order_acquire); }
  [[gnu::noinline]] void queue_up() {
    constexpr int kSpins = 100, kYields = kSpins + 20;
    queued_.fetch_add(1, std::memory_order_relaxed);
    const std::lock_guard next(turnstile_);
    for (int tries = 0; !try_take(); ++tries) {
      if (tries < kSpins) continue;
      tries < kYields ? std::this_thread::yield()
                      : std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
    queued_.fetch_sub(1, std::memory_order_relaxed);
  }

  // Written by the holder. It publishes all that the mutex guards.
  std::atomic<bool> held_ = false;
  std::atomic<int> queued_ = 0;  // Written by threads that wait. A hint.
  std::mutex turnstile_;
};

/// Gives up a held mutex for a scope.
class Unlocked {
 public:
  explicit Unlocked(FairMutex& mutex) : mutex_(mutex) { mutex_.unlock(); }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() { mutex_.lock(); }

 private:
  FairMutex& mutex_;
};

}  // namespace ringlet
