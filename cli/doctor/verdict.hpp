// What is wrong with a job, from its processes' reports.
#pragma once

#include "cli/doctor/job_view.hpp"

namespace ringlet::doctor {

struct Finding {
  enum class Kind : std::uint8_t { hung, silent, cycle, mismatch, failed, slow_rank, slow_link };

  Kind kind;
  std::string text;  ///< One sentence, without its full stop.
  std::vector<int> ranks = {};
  std::vector<std::string> hosts = {};
  std::vector<std::string> evidence = {};
};
using Findings = std::vector<Finding>;

std::string_view name_of(Finding::Kind kind);

/// Empty for a healthy job. A call counts as hung once it has stood still for `patience` seconds,
/// and in a running job also for twice its communicator's usual wait.
Findings diagnose(const JobView& job, double patience);

// The parts of diagnose().
Findings find_hangs(const JobView& job, double patience);
Findings find_slow_ranks(const JobView& job);
Findings find_slow_links(const JobView& job, const Findings& stragglers = {});

inline int job_rank_of(const PeerReport& peer) {
  return peer.job_rank >= 0 ? peer.job_rank : peer.rank;
}

}  // namespace ringlet::doctor
