// What a framework needs to know of a job before it can start its own server.
#pragma once

#include <optional>
#include <string>

namespace ringlet {

struct Placement {
  int rank = 0;
  int size = 1;
  int local_rank = 0;
  std::optional<int> local_size = {};
  std::string address;  ///< Where all ranks reach rank 0.
  int torch_port = 0;
  int jax_port = 0;
  int supervisors_port = 0;  ///< It is used before the others, and may be one of them.
};

/// Collective over the launcher's ranks, or nothing without a launcher. It leaves PMIx closed, for
/// the next program to open.
std::optional<Placement> agree_on_placement();

}  // namespace ringlet
