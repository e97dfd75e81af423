// What hwloc says of the machine that this process runs on.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace ringlet {

struct Machine {
  std::string name;
  std::vector<int> cpus;                            ///< Those that this process may run on.
  std::size_t core_cache = std::size_t{512} << 10;  ///< Bytes of L2.
  std::size_t last_cache = std::size_t{16} << 20;
  int cpus_per_last_cache = 1;
};

/// Discovered once. What hwloc cannot tell keeps its default.
const Machine& this_machine();

}  // namespace ringlet
