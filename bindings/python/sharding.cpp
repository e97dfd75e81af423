#include "bindings/python/module.hpp"

namespace ringlet::python {

void define_sharding(nb::module_& /*module*/) {}

}  // namespace ringlet::python
