#pragma once

#include <chrono>
#include <string>

namespace ringlet {

struct TopOptions {
  std::chrono::milliseconds interval;
  bool once;
  std::string job;  ///< Empty is all.
};

void run_top(const TopOptions& options);

}  // namespace ringlet
