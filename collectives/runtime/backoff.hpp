// How long a thread has found nothing to do, and what it should do about it.
#pragma once

#include <sys/resource.h>

#include <chrono>
#include <utility>

namespace ringlet {

/// Spinning keeps a peer off a CPU that it shares with us. Containers and test hosts hide who
/// shares what, so this goes by whether recent yields have let anyone else run. Their duration
/// does not tell: on some CPUs an idle yield takes as long as a switch on others.
class CpuSense {
 public:
  /// Enough for a peer to answer, and about what a few context switches cost.
  int spins(bool over_network) const { return shared_ ? 0 : over_network ? 64 : 150; }
  void note_yield() {
    if (++yields_ < (shared_ ? 128 : 16)) return;
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    const long switches = usage.ru_nivcsw - std::exchange(switches_, usage.ru_nivcsw);
    shared_ = switches * 8 > std::exchange(yields_, 0);
  }

 private:
  bool shared_ = false;
  // Any thread may wait, and the kernel counts switches by thread.
  static inline thread_local int yields_ = 0;
  static inline thread_local long switches_ = 0;
};

/// A waiter spins, then yields its CPU, then sleeps.
class Backoff {
 public:
  using Clock = std::chrono::steady_clock;
  enum Action { go_on, spin, yield, sleep };

  static constexpr std::chrono::milliseconds kYieldTime{2};

  Backoff(int spins, Clock::duration yield_time) : spins_(spins), yield_time_(yield_time) {}

  Action reset() {
    rounds_ = 0;
    return go_on;
  }
  Action next() {
    if (++rounds_ <= spins_) return spin;
    now_ = Clock::now();
    if (rounds_ == spins_ + 1) since_ = now_;
    return idle_time() < yield_time_ ? yield : sleep;
  }
  /// Whether it is time to look beyond the messages waited for.
  bool look_around() const { return rounds_ > spins_ && (rounds_ - spins_) % 8 == 0; }

  Clock::duration idle_time() const { return now_ - since_; }

 private:
  long spins_;
  Clock::duration yield_time_;
  long rounds_ = 0;
  Clock::time_point since_;
  Clock::time_point now_;
};

}  // namespace ringlet
