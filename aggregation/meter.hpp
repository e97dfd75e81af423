// A synchroniser's state and statistics, for any thread to read and for the metrics store.
#pragma once

#include <ringlet/aggregation.hpp>
#include <ringlet/metrics.hpp>

#include <atomic>
#include <mutex>

namespace ringlet::aggregation {

using Clock = std::chrono::steady_clock;
using State = Synchroniser::State;

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

class Meter {
 public:
  explicit Meter(const std::string& name);
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;
  ~Meter();

  State state() const { return state_; }
  Statistics statistics() const;

  void enter(State state);
  void count_gradient();
  void count_round(Clock::time_point began);
  void count_wait(double seconds);
  void count_bytes(std::uint64_t sent, std::uint64_t received);

 private:
  const metrics::Gauge& ranks_in(State state) const;

  std::atomic<State> state_ = State::idle;  // Its user's thread writes it. It publishes no data.
  mutable std::mutex mutex_;                // For the statistics.
  Statistics statistics_;

  std::vector<metrics::Gauge> states_;
  metrics::Counter rounds_, gradients_, waited_, sent_, received_;
  metrics::Histogram seconds_;
};

}  // namespace ringlet::aggregation
