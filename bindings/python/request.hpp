// A call under way, and the arrays that it uses.
#pragma once

#include <ringlet/ringlet.hpp>

#include <optional>

#include "bindings/python/exit.hpp"
#include "bindings/python/interpreter.hpp"
#include "bindings/python/operands.hpp"

namespace ringlet::python {

class PendingCall {
 public:
  /// For a prepared call, `owner` keeps the arrays alive, and `operands` is empty.
  PendingCall(Request request, Operands operands, std::shared_ptr<const Operands> owner = {})
      : state_(std::make_unique<State>(std::move(operands), std::move(request))) {
    state_->owner = std::move(owner);
  }
  PendingCall(PendingCall&&) = default;

  /// Waits for the call, since its arrays may be freed next. If the program is exiting, it leaks
  /// the arrays instead, and leaves the wait to the exit handler.
  ~PendingCall() {
    if (!state_) return;
    if (state_->started && is_dropped_by_exit()) {
      state_.release()->dropped = true;
      return;
    }
    state_->started.reset();
    const auto& [input, output, in_place] = state_->operands;
    if (!input && !output && !state_->owner) state_->request.detach();
    const nb::error_scope unwinding;
    {
      const ReleasedGil released;
      state_->request = {};
    }
    if (PyErr_Occurred() != nullptr) PyErr_WriteUnraisable(nullptr);  // Ctrl-C.
    output.write_back();
  }

  /// Has the exit handler finish the call. Not for receives, which are withdrawn at exit.
  void finish_at_exit(const std::shared_ptr<SharedCommunicator>& communicator) {
    state_->started.emplace(communicator, [&state = *state_] {
      if (state.dropped) {
        state.request = {};  // Unlike a wait, this leaves a mismatch for the core to log.
      } else {
        state.request.wait();  // A daemon thread owns the request, and may be waiting too.
      }
      state.operands.output.write_back();
    });
  }

  bool wait_for(std::chrono::nanoseconds time) {
    {
      const ReleasedGil released;
      if (!state_->request.wait_for(time)) return false;
    }
    state_->started.reset();
    std::exchange(state_->operands, {}).output.write_back();
    return true;
  }

  Status wait() {
    wait_for(std::chrono::nanoseconds::max());
    return state_->request.wait();
  }

 private:
  struct State {
    State(Operands arrays, Request call) : operands(std::move(arrays)), request(std::move(call)) {}
    Operands operands;
    std::shared_ptr<const Operands> owner;
    Request request;
    std::optional<StartedCall> started;
    bool dropped = false;
  };

  std::unique_ptr<State> state_;
};

}  // namespace ringlet::python
