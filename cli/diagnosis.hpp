// Finds the rank that holds a job up, from what the host's ranks say of themselves.
#pragma once

#include <optional>

#include "shm/metrics/reader.hpp"

namespace ringlet {

struct RankRates {
  double calls;
  double sent;
  double received;
  double in_calls;  ///< The share of the time.
};

struct RankView : metrics::RankReading {
  double silence;                  ///< Seconds since its status was written.
  std::optional<RankRates> rates;  ///< Empty unless it ran throughout the interval.

  bool is_stopped() const { return state == lives && silence > 1; }
  bool runs() const { return state == lives && !is_stopped(); }
  /// Its call under way, or null.
  const metrics::Activity* call() const;
  double age_of(const metrics::Activity& call) const { return status.written - call.since; }
};

using RankViews = std::map<int, RankView>;

/// `allreduce #412 on "world"`.
std::string describe(const metrics::Activity& call);

/// A sentence for each rank at fault. None if the ranks keep pace.
std::vector<std::string> diagnose(const RankViews& ranks);

}  // namespace ringlet
