// What the parts of the extension module share.
#pragma once

#include "bindings/python/calls.hpp"
#include "bindings/python/interpreter.hpp"

namespace ringlet::python {

using WithoutGil = nb::call_guard<ReleasedGil>;

struct PythonCommunicator : Calls {
  explicit PythonCommunicator(Communicator from) : Calls{nullptr, from.rank(), from.size(), true} {
    communicator = std::make_shared<SharedCommunicator>(std::move(from));
  }
};

// Each fills the submodule of its name.
void define_metrics(nb::module_& module);
void define_compression(nb::module_& module);
void define_aggregation(nb::module_& module);
void define_sharding(nb::module_& module);
void define_cluster(nb::module_& module);

}  // namespace ringlet::python
