#pragma once

#include "team/training/program.hpp"

namespace ringlet::team {

/// As ringlet::join, but it does not wait for the team. The process leaves at its exit.
std::shared_ptr<Program> start_joining(const TeamOptions& options, bool is_witness);

}  // namespace ringlet::team
