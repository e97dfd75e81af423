// The extension module's dealings with an interpreter that may be shutting down.
#pragma once

#include <nanobind/nanobind.h>

#include "bindings/python/gil.hpp"

namespace ringlet::python {

namespace nb = nanobind;

/// Calls Python code, which gives up the GIL now and then, and so may end a daemon thread.
inline nb::object call_python(nb::handle function, const nb::tuple& arguments = nb::tuple(),
                              nb::handle keywords = {}) {
  PyObject* result = nullptr;
  or_park([&] { result = PyObject_Call(function.ptr(), arguments.ptr(), keywords.ptr()); });
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

/// Whether the object being destroyed goes only because the program has ended, as the locals of a
/// function that called sys.exit do. It must not wait then, since the exit status is not known yet.
inline bool is_dropped_by_exit() {
  const nb::error_scope unwinding;
  if (PyEval_GetFrame() != nullptr) return false;
  if (python_has_ended()) return true;
  // Other threads, and a program that embeds Python, also go on after their last frame.
  PyObject* const command_line = PySys_GetObject("orig_argv");
  return gettid() == getpid() && command_line != nullptr && PyObject_IsTrue(command_line) == 1;
}

}  // namespace ringlet::python
