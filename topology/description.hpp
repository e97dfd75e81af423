// What a topology file, a pod's name or a TPU VM's environment says of a cluster, and how that
// description is matched with a job's processes. A bad description is an invalid_argument Error.
//
// The environment is TPU_WORKER_ID, TPU_WORKER_HOSTNAMES, TPU_HOST_BOUNDS,
// TPU_CHIPS_PER_HOST_BOUNDS, TPU_TOPOLOGY_WRAP, MEGASCALE_SLICE_ID and MEGASCALE_NUM_SLICES. No
// metadata server is asked.
#pragma once

#include <map>

#include "topology/topology.hpp"

namespace ringlet {

/// What a process knows of its own place.
struct Whereabouts {
  /// This process's place. With `ask_environment`, the TPU variables give its slice and worker.
  static Whereabouts here(bool ask_environment);

  std::string host_name;
  CpuLocation cpu_location = {};
  int slice = -1;         ///< Negative if unknown.
  int worker = -1;        ///< Its host's number in the slice.
  std::uint64_t pod = 0;  ///< A digest of the names of its slice's hosts.
  static void fields(auto& self, auto& visit) {
    visit(self.host_name, self.cpu_location, self.slice, self.worker, self.pod);
  }
};

/// Whether a text is a pod's shape such as "4x4", as opposed to a path.
bool names_a_pod(std::string_view text);

struct Description {
  static constexpr int kVersion = 1;
  static constexpr int kMostHosts = 65535;

  /// `topology` is a path, a pod's shape, "none", or empty to ask the environment. `profile` is a
  /// path or empty.
  static Description read(const std::string& topology, const std::string& profile);

  /// Processes with equal `memories` share memory. Sizes are checked only for a `whole_job`.
  std::vector<Location> locate(std::span<const Whereabouts> processes,
                               std::span<const int> memories, bool whole_job) const;

  std::string source;  ///< For messages.
  std::shared_ptr<Fabric> fabric = std::make_shared<Fabric>();
  std::vector<std::pair<std::string, Location>> hosts;  ///< By name. Empty accepts any host.
  // The sizes that the job must have. Zero accepts any number.
  int ranks = 0;
  int slices = 0;
  int hosts_per_slice = 0;
  // Equal on ranks that have read the same.
  std::string topology_digest;
  std::string profile_digest;
};

}  // namespace ringlet
