// What a framework needs to know of a job before it can start its own server.
#pragma once

#include <optional>
#include <string>

namespace ringlet {

struct Placement {
  int rank = 0;
  int size = 1;
  int local_rank = 0;
  int local_size = 1;
  std::string address;  ///< Where all ranks reach rank 0. It is numeric, and loopback on one host.
  int torch_port = 0;   ///< Both ports were free on rank 0's host a moment ago.
  int jax_port = 0;
};

/// Collective over the launcher's ranks, or nothing without a launcher. It leaves PMIx closed, for
/// the next program to open.
std::optional<Placement> agree_on_placement();

}  // namespace ringlet
