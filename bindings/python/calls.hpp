// The collectives and messages, as methods.
#pragma once

#include "bindings/python/operands.hpp"
#include "bindings/python/shared_communicator.hpp"

namespace ringlet::python {

/// One set of methods serves `comm.allreduce`, `comm.start.allreduce` and `comm.prepare.allreduce`.
struct Calls {
  enum Manner : std::uint8_t { run, start, prepare };

  /// Returns a Request, a Persistent, or for a blocking call None or a receive's Status.
  nb::object issue(Call call, Operands& operands, std::string_view algorithm = {}) const;

  std::shared_ptr<SharedCommunicator> communicator;
  int rank;
  int size;
  Manner manner;
};

void define_calls(nb::module_& module);

}  // namespace ringlet::python
