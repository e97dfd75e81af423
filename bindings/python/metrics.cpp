#include "bindings/python/module.hpp"

namespace ringlet::python {

void define_metrics(nb::module_& /*module*/) {}

}  // namespace ringlet::python
