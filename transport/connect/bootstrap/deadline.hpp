// Time limits for start-up.
#pragma once

#include <poll.h>

#include <span>
#include <thread>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/settings.hpp"
#include "transport/links/stream/socket.hpp"

namespace ringlet {

class Deadline {
 public:
  /// Zero is no limit.
  explicit Deadline(Duration time)
      : end_(time == Duration{} ? Instant::max() : Instant::clock::now() + time) {}

  bool passed() const { return Instant::clock::now() >= end_; }
  /// This deadline, or `time` from now if that is sooner.
  Deadline within(Duration time) const {
    const Deadline other(time);
    return other.end_ < end_ ? other : *this;
  }
  /// False if the deadline passes before any event.
  bool wait(std::span<pollfd> sockets) const {
    do {
      const Duration left = std::clamp<Duration>(
          std::chrono::ceil<Duration>(end_ - Instant::clock::now()), {}, std::chrono::hours(1));
      const int ready = poll(sockets.data(), sockets.size(), static_cast<int>(left.count()));
      if (ready > 0) return true;
      if (ready < 0 && errno != EINTR) {
        fail(ErrorCode::startup, "cannot wait on {} sockets: {}; try a higher ulimit -n",
             sockets.size(), errno_text());
      }
    } while (!passed());
    return false;
  }
  bool wait(const Socket& socket, short events) const {
    pollfd one[] = {{socket.get(), events, 0}};
    return wait(one);
  }

 private:
  Instant end_;
};

/// Retries with a growing pause, for something that may not be there yet.
class Patience {
 public:
  explicit Patience(Duration time) : deadline(time) {}

  /// Sleeps before the next attempt. False if the time is up.
  bool wait_for(std::string_view what, std::string_view problem) {
    if (deadline.passed()) return false;
    if (warning_.passed()) {
      log(LogLevel::warning, "still waiting for {}: {}", what, problem);
      warning_ = Deadline(Duration{});
    }
    std::this_thread::sleep_for(pause_);
    pause_ = std::min(2 * pause_, Duration(250));
    return true;
  }

  const Deadline deadline;

 private:
  Deadline warning_{std::chrono::seconds(30)};
  Duration pause_{1};
};

}  // namespace ringlet
