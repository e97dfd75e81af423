// Where the doctor's reports come from: a running job, or a folder of dumps.
//
// Each process listens on a local socket, and on its port if it has one. The doctor calls one
// process, which passes the question to its nearest ranks in each communicator over the control
// streams. They pass it on, and the answers return the same way. The question therefore gets around
// a stopped rank, and needs no new connections between ranks.
#pragma once

#include "base/settings.hpp"
#include "cli/doctor/job_view.hpp"

namespace ringlet::doctor {

struct Visit {
  std::string address;   ///< A rank's host:port. Empty asks the ranks of this host.
  std::string job;       ///< A job's name. Empty asks all jobs.
  std::string key_file;  ///< Empty is RINGLET_KEY_FILE.
  Duration time_to_answer{1200};
  double stack_after = 0;  ///< As in DoctorsQuestion.
};

/// The reports of each job, or none if no rank answers. Throws if the ranks refuse the key, or need
/// one and none was given.
std::vector<JobView> ask_jobs(const Visit& visit);

/// Reads the last failure in the folder, taking each process's first dump of that failure.
JobView read_dumps(const std::string& folder);

}  // namespace ringlet::doctor
