#pragma once

#include <string>

namespace ringlet {

/// Answers GET /metrics until the process is ended. Port 0 takes any that is free.
void serve_metrics(const std::string& address, int port);

}  // namespace ringlet
