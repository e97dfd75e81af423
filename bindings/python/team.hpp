#pragma once

#include <ringlet/team.hpp>

#include "bindings/python/module.hpp"

namespace ringlet::python {

/// The callbacks belong to ringlet.Team, where the garbage collector sees them. Here they are
/// handles.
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
