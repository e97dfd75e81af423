// The one runtime of this process, on the system's links and threads.
#pragma once

#include "collectives/runtime/runtime.hpp"
#include "transport/links/system_links.hpp"

namespace ringlet {

struct Process {
  /// Made on first use, stopped at exit, and never destroyed: handles may be destroyed after the
  /// exit handlers. The child of a fork gets a new one.
  static Process& instance();
  /// Null before the first use.
  static Switchboard* switchboard();

  SystemLinks links;
  Runtime runtime{links.id, system_scheduler(), links};
};

}  // namespace ringlet
