#include "bindings/python/module.hpp"

namespace ringlet::python {

void define_cluster(nb::module_& /*module*/) {}

}  // namespace ringlet::python
