// A call under way, and the arrays that it uses.
#pragma once

#include <ringlet/ringlet.hpp>

#include "bindings/python/operands.hpp"

namespace ringlet::python {

class PendingCall {
 public:
  PendingCall(Request request, Operands operands)
      : operands_(std::move(operands)), request_(std::move(request)) {}
  PendingCall(PendingCall&&) = default;

  /// Waits as a Request does, since the arrays may be freed next.
  ~PendingCall() {
    if (!operands_.input && !operands_.output) request_.detach();
    const nb::error_scope unwinding;
    {
      const nb::gil_scoped_release released;
      request_ = {};
    }
    if (PyErr_Occurred() != nullptr) PyErr_WriteUnraisable(nullptr);  // Ctrl-C.
    operands_.output.write_back();
  }

  bool wait_for(std::chrono::nanoseconds time) {
    {
      const nb::gil_scoped_release released;
      if (!request_.wait_for(time)) return false;
    }
    std::exchange(operands_, {}).output.write_back();
    return true;
  }

  Status wait() {
    wait_for(std::chrono::nanoseconds::max());
    return request_.wait();
  }

 private:
  Operands operands_;
  Request request_;
};

}  // namespace ringlet::python
