#pragma once

#include <atomic>
#include <mutex>

namespace ringlet {

/// A mutex that a thread cannot keep from others by locking it again and again.
class FairMutex {
 public:
  void lock() {
    if (!wanted() && mutex_.try_lock()) return;
    queued_.fetch_add(1, std::memory_order_relaxed);
    const std::lock_guard next(turnstile_);
    mutex_.lock();
    queued_.fetch_sub(1, std::memory_order_relaxed);
  }
  void unlock() { mutex_.unlock(); }
  bool wanted() const { return queued_.load(std::memory_order_relaxed) > 0; }

 private:
  std::mutex mutex_;
  std::mutex turnstile_;
  std::atomic<int> queued_ = 0;  // Written by threads that wait. A hint; it publishes nothing.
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
