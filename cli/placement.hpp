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
  /// Where the supervisors meet. They do so before the other two ports are used, so this may equal
  /// one of those.
  int supervisors_port = 0;
};

/// Collective over the launcher's ranks. Returns nothing without a launcher. It leaves PMIx closed,
/// for the next program to open.
std::optional<Placement> agree_on_placement();

}  // namespace ringlet
