#pragma once

#include <ringlet/metrics.hpp>

namespace ringlet::team {

struct TeamMetrics {
  static metrics::Counter changes(const std::string& kind) {
    return {"ringlet_team_changes_total",
            "Members that joined, left, were lost or were late.",
            {{"kind", kind}}};
  }

  metrics::Counter joined = changes("joined"), left = changes("left"), lost = changes("lost"),
                   late = changes("late");
  metrics::Counter copied{"ringlet_team_copied_bytes_total",
                          "State that was copied from other members."};
  metrics::Gauge members{"ringlet_team_members", "Members that take part in rounds."};
  metrics::Gauge waiting{"ringlet_team_waiting", "Processes that wait for a team or a quorum."};
};

inline const TeamMetrics& team_metrics() {
  static const TeamMetrics all;
  return all;
}

}  // namespace ringlet::team
