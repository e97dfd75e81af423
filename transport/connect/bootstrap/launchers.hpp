// What the launcher has told this process of its job.
#pragma once

#include "transport/connect/bootstrap/bootstrap.hpp"

namespace ringlet {

/// What a launcher without a server for start-up leaves in the environment.
struct LaunchVariables {
  int rank = 0;
  std::optional<int> size;
  std::string host;  ///< Rank 0's, or empty.
  std::string job;   ///< It tells this job from others on that host.

  /// A port that all ranks compute alike. `use` counts from 0, for ports of several uses.
  int port(int use) const;
};

/// From RANK, WORLD_SIZE and MASTER_ADDR, as torchrun sets them.
std::optional<LaunchVariables> torch_variables();

/// Whether mpirun, mpiexec or srun started this very process, and offers PMIx or PMI.
bool has_launch_server();

/// Nothing if there is no launcher, or if it does not say enough. `prefix` is as for PMIx.
std::optional<Bootstrap> bootstrap_from_launcher(const Settings& settings, std::string_view prefix,
                                                 Switchboard* switchboard = nullptr);

}  // namespace ringlet
