// What the launcher has told this process of its job.
#pragma once

#include "transport/connect/bootstrap/bootstrap.hpp"

namespace ringlet {

/// The environment variables of a launcher that has no PMI or PMIx server.
struct LaunchVariables {
  int rank = 0;
  std::optional<int> size;
  std::string host;  ///< Rank 0's, or empty.
  std::string job;   ///< Distinguishes this job from others on that host.

  /// A port derived from `job`, so the same on all ranks. A job has four; `use` is from 0 to 3.
  int port(int use) const;
};

/// From RANK, WORLD_SIZE and MASTER_ADDR, as torchrun sets them.
std::optional<LaunchVariables> torch_variables();

/// Whether mpirun, mpiexec or srun started this very process, and offers PMIx or PMI.
bool has_launch_server();

/// Empty if there is no launcher, or its variables are incomplete. For `prefix`, see
/// bootstrap_from_pmix.
std::optional<Bootstrap> bootstrap_from_launcher(const Settings& settings, std::string_view prefix,
                                                 Switchboard* switchboard = nullptr);

}  // namespace ringlet
