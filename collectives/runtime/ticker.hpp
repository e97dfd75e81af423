// The control thread. It ticks, and watches a descriptor for threads that sleep on a futex.
#pragma once

#include <functional>
#include <thread>

#include "base/descriptor.hpp"
#include "base/settings.hpp"

namespace ringlet {

/// A thread with all signals blocked, so that they reach the program's own threads.
std::thread start_thread(const char* name, std::function<void()> body);

class Ticker {
 public:
  /// `on_tick` gets a time that stands still while the process is stopped, since the peers' silence
  /// proves nothing then.
  Ticker(std::function<void(Duration now)> on_tick, std::function<void()> on_event);
  Ticker(const Ticker&) = delete;
  Ticker& operator=(const Ticker&) = delete;
  ~Ticker();

  /// Calls `on_event` once, when the descriptor is readable.
  void watch(int fd);

 private:
  void run();

  std::function<void(Duration)> on_tick_;
  std::function<void()> on_event_;
  Descriptor events_;
  Descriptor stop_;
  std::thread thread_;
};

}  // namespace ringlet
