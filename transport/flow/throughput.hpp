// How fast a flow to another host delivers, and how many connections that takes.
#pragma once

#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>

#include "topology/profile.hpp"
#include "transport/link.hpp"

namespace ringlet {

using Microseconds = std::chrono::microseconds;

/// A flow starts with one connection, and adds more only on a long link.
///
/// A TCP connection moves at most one send buffer in each round trip. A flow that comes near that
/// limit goes straight to kMostConnections. Packet loss or a cloud's cap may also limit each
/// connection, and only a trial can tell that from a full link. So once the rate stops growing, the
/// flow tries twice as many connections, and keeps them if the rate grows by a fifth. It does not
/// just take the most, because slow connections send small packets, which costs speed.
class Throughput {
 public:
  void note_delivered(std::size_t bytes) { bytes_ += bytes; }
  /// Call it every tick. `is_busy` says that messages are waiting to be acknowledged.
  void tick(Microseconds now, Microseconds round_trip, bool is_busy);

  /// The bytes that the flow delivers in `time`, at its recent best rate.
  std::size_t bytes_in(Microseconds time) const {
    return static_cast<std::size_t>(rate_ * static_cast<double>(time.count()));
  }
  int connections() const { return connections_; }
  /// Whether the flow has lately moved enough data for a sample.
  bool is_in_use(Microseconds now) const { return last_sample_ && now - *last_sample_ < kIdleTime; }

 private:
  static constexpr Microseconds kShortestSample{60'000};
  static constexpr Microseconds kIdleTime{2'000'000};
  static constexpr std::size_t kFewestBytes = 256 << 10;  // In a sample that counts.
  static constexpr std::size_t kMostForOne = 2200 << 10;  // Linux's send buffer is 4 MB.
  static constexpr int kSamplesInMean = 4;                // Acknowledgements come in bursts.
  static constexpr int kMeansInTrial = 8;

  void try_connections(double mean);

  Microseconds since_{};
  std::optional<Microseconds> last_sample_;
  std::size_t bytes_ = 0;
  bool was_busy_ = false;
  double rate_ = 0;  // Bytes a microsecond.

  int connections_ = 1;
  int samples_ = 0;
  double sum_ = 0;
  double last_mean_ = 0;
  double mean_before_ = 0;  // When the connections last changed.
  int trial_left_ = 0;      // In means.
};

inline void Throughput::tick(Microseconds now, Microseconds round_trip, bool is_busy) {
  if (was_busy_ && now - since_ < std::max(kShortestSample, 2 * round_trip)) return;
  const auto time = static_cast<double>((now - std::exchange(since_, now)).count());
  const std::size_t bytes = std::exchange(bytes_, 0);
  if (!std::exchange(was_busy_, is_busy) || bytes < kFewestBytes) return;
  const double sample = static_cast<double>(bytes) / time;
  last_sample_ = now;
  rate_ = std::max(sample, is_busy ? 0.95 * rate_ : rate_);
  if (!is_busy || round_trip < kLongLink) return;
  if (bytes_in(round_trip) > connections_ * kMostForOne) {
    connections_ = kMostConnections;
    trial_left_ = 0;
  }
  sum_ += sample;
  if (++samples_ % kSamplesInMean == 0) try_connections(std::exchange(sum_, 0) / kSamplesInMean);
}

// A call speeds up only once its other flows have added connections too, so a trial lasts for
// several means.
inline void Throughput::try_connections(double mean) {
  const bool still_grows = mean > 1.3 * std::exchange(last_mean_, mean);
  const bool has_gained = mean > 1.2 * mean_before_;
  if (has_gained) trial_left_ = 0;
  if (has_gained && !still_grows && connections_ < kMostConnections) {
    connections_ *= 2;
    trial_left_ = kMeansInTrial;
    mean_before_ = mean;
  } else if (trial_left_ > 0 && --trial_left_ == 0) {
    connections_ /= 2;
    mean_before_ = mean;
  }
}

}  // namespace ringlet
