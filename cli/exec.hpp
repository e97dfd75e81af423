#pragma once

#include <string>
#include <vector>

namespace ringlet {

/// Like execute(), but runs the command as a child, and returns its status only when the commands
/// of all ranks have ended. The launcher thus hears of a failure too late to kill the survivors.
int supervise(std::vector<std::string> command);

}  // namespace ringlet
