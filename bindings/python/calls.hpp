// The collectives and messages, as methods.
#pragma once

#include "bindings/python/operands.hpp"
#include "bindings/python/shared_communicator.hpp"

namespace ringlet::python {

/// One set of methods serves `comm.allreduce`, which blocks, and `comm.start.allreduce`.
struct Calls {
  /// Gives a request if it does not block, else a receive's status or None.
  nb::object issue(Call call, Operands& operands, std::string_view algorithm = {}) const;

  std::shared_ptr<SharedCommunicator> communicator;
  int rank;
  int size;
  bool blocking;
};

void define_calls(nb::module_& module);

}  // namespace ringlet::python
