// One operation of torch's, from its start to its result.
#pragma once

#include <ATen/record_function.h>
#include <pybind11/pybind11.h>
#include <ringlet/ringlet.hpp>
#include <torch/csrc/distributed/c10d/Work.hpp>

#include "bindings/python/c10d/callers.hpp"
#include "bindings/python/c10d/staging.hpp"
#include "bindings/python/exit.hpp"
#include "bindings/python/signals.hpp"

namespace ringlet::torch_backend {

inline c10::DistBackendError to_torch(const std::string& message) {
  return {"ringlet: " + message, nullptr};
}

/// Runs something that calls the core, and throws what torch and Python expect.
template <class Body>
auto translating(Body body) {
  const Visit visit;
  try {
    return body();
  } catch (const Error& error) {
    throw to_torch(error.what());
  } catch (const python::Interrupted&) {
    const pybind11::gil_scoped_acquire gil;
    throw pybind11::error_already_set();
  }
}

class Work : public c10d::Work {
 public:
  /// `title` names the operation in the profiler.
  Work(int rank, c10d::OpType type, const char* title, at::TensorList inputs)
      : c10d::Work(rank, type, at::hasCallbacks() ? title : nullptr,
                   at::hasCallbacks() ? std::optional(inputs.vec()) : std::nullopt) {}
  ~Work() override { request_.detach(); }

  Staging staging;

  void run(Communicator& communicator, std::span<const Call> calls) {
    calls.size() == 1 ? communicator.run(calls[0]) : communicator.run(calls);
    end(nullptr);
  }

  /// The calls go on even if torch drops this Work. `limit` is the default timeout of wait().
  void start(const std::shared_ptr<python::SharedCommunicator>& communicator,
             std::span<const Call> calls, std::chrono::milliseconds limit) {
    limit_ = limit;
    auto self = c10::intrusive_ptr<Work>::reclaim_copy(this);
    std::shared_ptr<python::StartedCall> started;  // The exit withdraws a receive.
    if (opType_ != c10d::OpType::RECV && opType_ != c10d::OpType::RECVANYSOURCE) {
      started = std::make_shared<python::StartedCall>(communicator, [this] { request_.wait(); });
    }
    auto callback = [self = std::move(self),
                     started = std::move(started)](const Error* error) mutable {
      const std::lock_guard lock(callback_mutex);
      if (python::python_has_ended()) return static_cast<void>(self.release());
      in_callback = true;
      std::exchange(self, {})->end(error);
      in_callback = false;
      started.reset();
    };
    if (calls.size() == 1 && calls[0].collective == Collective::receive)
      expected_bytes_ = calls[0].count;
    const std::lock_guard lock(request_mutex_);
    request_ = communicator->use()->start(calls, std::move(callback));
  }

  void end(const Error* error) {
    if (ending_.exchange(true)) return;
    std::exception_ptr failure;
    try {
      if (error != nullptr) throw to_torch(error->what());
      check_received();
      staging.write_back();
    } catch (...) {
      failure = std::current_exception();
    }
    staging.release();
    finish(failure);

    std::unique_lock lock(mutex_);
    ended_ = true;
    const auto future = future_;
    lock.unlock();
    if (future) settle(*future);
  }

  bool wait(std::chrono::milliseconds timeout) override {
    if (timeout <= kNoTimeout) timeout = limit_;
    const auto time = timeout > kNoTimeout ? timeout : std::chrono::years(200);
    if (!isCompleted() && !translating([&] { return request_.wait_for(time); })) {
      throw to_torch(c10::str(c10d::opTypeToString(opType_), " timed out after ", timeout.count(),
                              " ms, and is still under way"));
    }
    if (in_callback) end(nullptr);  // Its own callback cannot run until this one has returned.
    return c10d::Work::wait();
  }

  int sourceRank() const override {
    return translating([&] { return request_.wait().source; });
  }

  Tensors result() override { return staging.outputs(); }

  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override {
    const std::lock_guard lock(mutex_);
    if (!future_) {
      future_ = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors());
      if (ended_) settle(*future_);
    }
    return future_;
  }

  /// Callbacks take the GIL, to run hooks and to free tensors. A thread that asks for it while
  /// Python shuts down is killed on the spot, which aborts the process. So the calls that end from
  /// now on keep their tensors, and run no hooks.
  static void stop_callbacks() {
    std::unique_lock lock(callback_mutex);
    python::finalising_thread = std::this_thread::get_id();
    lock.unlock();
    Visit::wait_for_callers();
  }

  /// True while this thread runs a future's callbacks.
  static inline thread_local bool in_callback = false;

 private:
  /// The core takes a shorter message, as MPI does. The rest of a tensor would then be stale.
  void check_received() {
    if (!expected_bytes_) return;
    const std::lock_guard lock(request_mutex_);
    if (const Status status = request_.wait(); status.bytes != expected_bytes_) {
      throw to_torch(c10::str("rank ", status.source, " sent ", status.bytes,
                              " bytes, but the tensor that receives them has ", *expected_bytes_));
    }
  }

  void settle(c10::ivalue::Future& future) const {
    exception_ ? future.setError(exception_) : future.markCompleted(staging.outputs());
  }

  static inline std::mutex callback_mutex;

  std::mutex request_mutex_;  // The callback may run before `start` has kept the request.
  mutable Request request_;
  std::optional<std::size_t> expected_bytes_;
  std::chrono::milliseconds limit_ = kNoTimeout;
  std::atomic<bool> ending_ = false;  // Set by whichever thread ends it. It publishes nothing.
  bool ended_ = false;
  c10::intrusive_ptr<c10::ivalue::Future> future_;  // Made on demand, which most calls never make.
};

}  // namespace ringlet::torch_backend
