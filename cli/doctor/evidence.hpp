// Where the reports come from.
#pragma once

#include "base/settings.hpp"
#include "cli/doctor/job_view.hpp"

namespace ringlet::doctor {

struct Visit {
  std::string address;   ///< A rank's host:port. Empty asks the ranks of this host.
  std::string job;       ///< Empty is all.
  std::string key_file;  ///< Empty is RINGLET_KEY_FILE.
  Duration time_to_answer{1200};
  double stack_after = 0;  ///< As in DoctorsQuestion.
};

/// Empty if no rank answers. It throws if the ranks refuse the key, or the lack of one.
std::vector<JobView> ask_jobs(const Visit& visit);

/// From each process's first dump of the folder's last failure.
JobView read_dumps(const std::string& folder);

}  // namespace ringlet::doctor
