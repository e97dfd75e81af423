#pragma once

#include "transport/connect/bootstrap/bootstrap.hpp"

namespace ringlet {

/// What every init does. `make_bootstrap` may change the settings. A bad setting is reported
/// through the bootstrap, so that the other ranks do not wait in vain.
Communicator init_with(const Options& options,
                       const std::function<Bootstrap(Settings& settings)>& make_bootstrap);

}  // namespace ringlet
