#pragma once

#include "cli/doctor/evidence.hpp"

namespace ringlet {

struct TopOptions {
  doctor::Visit visit;
  Duration interval{};
  bool once = false;
};

void run_top(const TopOptions& options);

}  // namespace ringlet
