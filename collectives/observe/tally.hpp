// What the calls of one collective, algorithm and transport have done since it was last published.
#pragma once

#include <ringlet/metrics.hpp>

#include "transport/flow/traffic.hpp"

namespace ringlet::observe {

/// As TrafficByLink is indexed.
inline constexpr std::array<std::string_view, 2> kLinkNames = {"ucx", "shm"};

/// Plain numbers under the data lock, so that a call pays for no locked instruction.
class Tally {
 public:
  /// The strings must outlive the tally.
  Tally(Collective collective, std::string_view algorithm, std::string_view transport)
      : collective(collective), algorithm(algorithm), transport(transport) {}

  /// Moves the numbers to the store. A series is registered once it has something to show.
  void publish();

  std::uint64_t calls = 0;
  Traffic logical;
  TrafficByLink wire{};
  double seconds = 0;

  const Collective collective;
  const std::string_view algorithm;
  const std::string_view transport;

 private:
  std::array<std::optional<metrics::Counter>, 8> counters_;
};

}  // namespace ringlet::observe
