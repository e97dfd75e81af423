#include "bindings/python/module.hpp"

namespace ringlet::python {

void define_compression(nb::module_& /*module*/) {}

}  // namespace ringlet::python
