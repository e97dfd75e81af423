// Start-up with no launcher: rank 0 listens on a TCP port, and the others call it.
#pragma once

#include "transport/connect/bootstrap/bootstrap.hpp"

namespace ringlet {

/// Returns once all ranks have joined. By then the port is free for the next init, or for the
/// process's switchboard, which is null if there is none yet.
Bootstrap bootstrap_from_rendezvous(Settings settings, int rank, int size,
                                    Switchboard* switchboard = nullptr);

}  // namespace ringlet
