// The extension module of the PyTorch backend, which ringlet.torch compiles on the user's machine.
// It is one translation unit, since torch's headers take most of the time.
#include <pybind11/chrono.h>
#include <pybind11/stl.h>

#include "bindings/python/c10d/backend.hpp"

// As in torch/csrc/utils/pybind.h, which would add much to compile.
PYBIND11_DECLARE_HOLDER_TYPE(T, c10::intrusive_ptr<T>, true)

namespace ringlet::torch_backend {
namespace {

c10::intrusive_ptr<c10d::Backend> create_backend(
    const c10::intrusive_ptr<c10d::Store>& store,
    const std::optional<c10::intrusive_ptr<c10d::Store>>& own_keys, int rank, int size,
    std::chrono::milliseconds timeout) {
  return c10::make_intrusive<Backend>(store, own_keys.value_or(nullptr), rank, size, timeout);
}

/// For ringlet._core._adopt.
pybind11::capsule duplicate(const c10::intrusive_ptr<c10d::Backend>& backend) {
  auto copy = std::make_unique<Communicator>();
  {
    const python::ReleasedGil released;
    *copy = dynamic_cast<Backend&>(*backend).duplicate();
  }
  return {copy.release(), "ringlet::Communicator",
          +[](void* held) { delete static_cast<Communicator*>(held); }};
}

}  // namespace
}  // namespace ringlet::torch_backend

PYBIND11_MODULE(ringlet_c10d, module) {
  namespace py = pybind11;
  using namespace ringlet::torch_backend;
  const py::call_guard<py::gil_scoped_release> without_gil;
  py::class_<Backend, c10d::Backend, c10::intrusive_ptr<Backend>>(module, "Backend")
      .def_property_readonly("options", &Backend::getBackendOptions)
      // With a bound device, torch calls this on the ranks that a new group leaves out.
      .def("perform_nocolor_split", [](const Backend&, const py::object& /*device*/) {});
  module.def("create_backend", create_backend, without_gil);
  module.def("duplicate", duplicate);
  module.def("abort_started", ringlet::python::StartedCall::abort_all, without_gil);
  module.def("python_ends", Work::stop_callbacks, without_gil);
}
