// What hwloc says of the machine that this process runs on.
#pragma once

#include <compare>
#include <cstddef>
#include <string>
#include <vector>

namespace ringlet {

/// The tile for the smallest caches. A tile is normally a quarter of L2, from this size up to 256
/// kB; within that range the speed hardly changes.
inline constexpr std::size_t kLeastTile = std::size_t{64} << 10;

/// The socket, NUMA node and cache that hold all of a rank's CPUs, by hwloc's numbers. A field is
/// negative if the CPUs span several.
struct CpuLocation {
  int socket = 0;
  int numa = 0;
  int cache = 0;  ///< The last-level cache.
  auto operator<=>(const CpuLocation&) const = default;
};

struct Machine {
  std::string name;
  std::string kernel;     ///< Equal for containers that share CPUs. It may be empty.
  std::vector<int> cpus;  ///< Those that this process may run on.
  CpuLocation cpu_location;
  std::size_t core_cache = std::size_t{512} << 10;  ///< Bytes of L2.
  std::size_t last_cache = std::size_t{16} << 20;
  int cpus_per_last_cache = 1;
};

/// Discovered once. What hwloc cannot tell keeps its default.
const Machine& this_machine();

/// How many CPUs this process has beyond its first, up to 7, if `processes` share `cpus` CPUs.
int spare_cpus(std::size_t cpus, int processes);

/// The network device with the shortest way to this process's CPUs, or empty. It scans the buses.
std::string nearest_network_device();

/// Spreads the ranks over an imagined machine, such as "package:2 numa:2 l3:2 core:8 pu:1".
std::vector<CpuLocation> cpu_locations_on(const std::string& machine, int ranks);

}  // namespace ringlet
