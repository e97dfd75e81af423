// The fields of TeamOptions, for Current.
#pragma once

#include <ringlet/team.hpp>

#include "aggregation/inputs.hpp"

namespace ringlet {

RINGLET_FIELDS(TeamOptions, addresses, name, min_size, slice, round_deadline, checkpoints,
               checkpoint_interval, timeout, peer_timeout, on_change, while_waiting)

}  // namespace ringlet
