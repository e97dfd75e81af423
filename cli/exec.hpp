#pragma once

#include <string>
#include <vector>

namespace ringlet {

/// As execute, but the command runs as a child, and its status is returned only when all ranks'
/// commands have ended. So the launcher hears of a failure, but too late to kill the survivors.
int supervise(std::vector<std::string> command);

}  // namespace ringlet
