// How fast a flow to another host delivers, and how many connections that takes.
#pragma once

#include <algorithm>
#include <chrono>
#include <utility>

#include "transport/link.hpp"

namespace ringlet {

using Microseconds = std::chrono::microseconds;

/// From this round trip on, a link needs more passes in flight, and perhaps more connections.
inline constexpr Microseconds kLongLink{1000};

/// One connection is held to the kernel's send buffer for each round trip, so a flow that comes
/// near that takes all the connections it may. Loss, or a cloud, may also limit each connection,
/// and only a trial tells that from a full link. So once the rate has stopped growing, twice as
/// many are tried, and kept if they are faster. Too many cost speed: slow connections send small
/// packets.
class Throughput {
 public:
  void note_delivered(std::size_t bytes) { bytes_ += bytes; }
  /// Call it every tick. `is_busy` says that messages are waiting to be acknowledged.
  void tick(Microseconds now, Microseconds round_trip, bool is_busy);

  /// What it delivers in that time, at its recent best.
  std::size_t bytes_in(Microseconds time) const {
    return static_cast<std::size_t>(rate_ * static_cast<double>(time.count()));
  }
  int connections() const { return connections_; }

 private:
  static constexpr Microseconds kShortestSample{60'000};
  static constexpr std::size_t kFewestBytes = 256 << 10;  // In a sample that counts.
  static constexpr std::size_t kMostForOne = 2200 << 10;  // Linux's send buffer is 4 MB.
  static constexpr int kSamplesToTry = 3;                 // Without growth.
  static constexpr int kSamplesToGoBack = 24;

  void choose_connections(double sample, Microseconds round_trip);

  Microseconds since_{};
  std::size_t bytes_ = 0;
  bool was_busy_ = false;
  double rate_ = 0;  // Bytes a microsecond.

  int connections_ = 1;
  double best_ = 0;
  double best_before_ = 0;  // When the connections were last doubled.
  int flat_samples_ = 0;
  bool is_trial_ = false;
};

inline void Throughput::tick(Microseconds now, Microseconds round_trip, bool is_busy) {
  if (was_busy_ && now - since_ < std::max(kShortestSample, 2 * round_trip)) return;
  const auto time = static_cast<double>((now - std::exchange(since_, now)).count());
  const std::size_t bytes = std::exchange(bytes_, 0);
  if (!std::exchange(was_busy_, is_busy) || bytes < kFewestBytes) return;
  const double sample = static_cast<double>(bytes) / time;
  rate_ = std::max(sample, is_busy ? 0.95 * rate_ : rate_);
  if (is_busy && round_trip >= kLongLink) choose_connections(sample, round_trip);
}

// A trial gains only once the other links of the call have tried too, so it is given time.
inline void Throughput::choose_connections(double sample, Microseconds round_trip) {
  flat_samples_ = sample > 1.1 * best_ ? 0 : flat_samples_ + 1;
  best_ = std::max(best_, sample);
  const bool has_gained = best_ > 1.2 * best_before_;
  const bool is_full = bytes_in(round_trip) > connections_ * kMostForOne;
  if (connections_ < kMostConnections &&
      (is_full || (has_gained && flat_samples_ >= kSamplesToTry))) {
    connections_ = is_full ? kMostConnections : 2 * connections_;
    best_before_ = best_;
    flat_samples_ = 0;
    is_trial_ = !is_full;
  } else if (is_trial_ && !has_gained && flat_samples_ >= kSamplesToGoBack) {
    connections_ /= 2;
    is_trial_ = false;
  }
}

}  // namespace ringlet
