#pragma once

#include <ringlet/team.hpp>

#include "bindings/python/module.hpp"

namespace ringlet::python {

/// The Python class ringlet.Team owns the callbacks, so that the garbage collector sees them. The
/// C++ team only borrows them.
struct PythonTeam {
  PythonTeam() = default;
  PythonTeam(const PythonTeam&) = delete;
  ~PythonTeam() {
    const nb::error_scope unwinding;
    const ReleasedGil released;
    team.reset();
  }

  std::unique_ptr<Team> team;
};

}  // namespace ringlet::python
