#include "base/log.hpp"

#include <ringlet/ringlet.hpp>

#include <atomic>
#include <cstdio>
#include <mutex>

namespace ringlet {
namespace {

// Written by each init. It publishes nothing else.
std::atomic<LogLevel> threshold = LogLevel::warning;

struct Sink {
  std::mutex mutex;
  std::function<void(LogLevel, std::string_view)> write;
};

// Never destroyed: the library logs while the process exits.
Sink& sink() {
  static auto* const instance = new Sink;
  return *instance;
}

}  // namespace

void set_log_level(LogLevel level) { threshold.store(level, std::memory_order_relaxed); }

bool logs(LogLevel level) { return level <= threshold.load(std::memory_order_relaxed); }

void set_log_sink(std::function<void(LogLevel, std::string_view)> sink_to_use) {
  const std::lock_guard lock(sink().mutex);
  sink().write = std::move(sink_to_use);
}

void log_line(LogLevel level, std::string_view line) noexcept {
  try {
    const std::lock_guard lock(sink().mutex);
    if (sink().write) return sink().write(level, line);
    fmt::print(stderr, "ringlet: {}{}\n", level == LogLevel::warning ? "warning: " : "", line);
  } catch (...) {  // A broken sink must not fail a collective.
  }
}

}  // namespace ringlet
