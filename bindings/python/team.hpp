#pragma once

#include <ringlet/team.hpp>

#include <list>

#include "bindings/python/module.hpp"

namespace ringlet::python {

struct PythonTeam {
  PythonTeam() = default;
  PythonTeam(const PythonTeam&) = delete;
  ~PythonTeam() {
    const nb::error_scope unwinding;
    const ReleasedGil released;
    team.reset();
  }

  std::list<nb::object> callbacks;  ///< The core has only their handles, which need no GIL.
  std::unique_ptr<Team> team;
};

}  // namespace ringlet::python
