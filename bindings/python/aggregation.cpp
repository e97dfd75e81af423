#include "bindings/python/module.hpp"

namespace ringlet::python {

void define_aggregation(nb::module_& /*module*/) {}

}  // namespace ringlet::python
