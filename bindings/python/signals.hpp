// Lets Ctrl-C end a wait. Both extension modules use it.
#pragma once

#include <chrono>
#include <exception>

#include "bindings/python/gil.hpp"

namespace ringlet::python {

/// A signal handler raised a Python exception, which stays pending in the thread's Python state.
/// This C++ exception passes through the core, so it must own nothing that needs the GIL.
struct Interrupted : std::exception {
  const char* what() const noexcept override { return "its wait was interrupted"; }
};

inline constexpr std::chrono::milliseconds kSignalPeriod{50};

/// For Options::while_waiting. It takes the GIL once a kSignalPeriod at most, and only on the main
/// thread, where Python runs signal handlers.
inline void check_signals() {
  thread_local std::chrono::steady_clock::time_point next;
  const auto now = std::chrono::steady_clock::now();
  if (now < next) return;
  next = now + kSignalPeriod;
  if (gettid() != getpid() || Py_IsInitialized() == 0) return;

  const AcquiredGil gil;
  if (PyErr_CheckSignals() != 0) throw Interrupted();
}

}  // namespace ringlet::python
