// Keeps daemon threads from returning to torch while Python shuts down.
//
// torch takes the GIL back in a destructor, so Python would abort the process by ending the thread.
#pragma once

#include <chrono>
#include <utility>

#include "bindings/python/gil.hpp"

namespace ringlet::torch_backend {

/// Marks the time that a thread spends in the backend. If the thread can never get the GIL again,
/// the destructor parks it.
class Visit {
 public:
  Visit() { caller_.set_outside(false); }
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit() {
    caller_.set_outside(true);
    if (!python::is_shut_out()) return;
    if (Py_IsInitialized() != 0 && PyGILState_Check() != 0) return;  // It must not keep the GIL.
    caller_.set_outside(false);
    python::park();
  }

  /// Called without the GIL, before Python finalises. A thread that has just left a call needs the
  /// GIL once more, and one that loops comes back to be parked. An idle one never comes back.
  static void wait_for_callers() {
    using namespace std::chrono_literals;
    caller_.set_outside(false);
    for (auto left = 200ms; outside_ > 0 && left > 0ms; --left) std::this_thread::sleep_for(1ms);
  }

 private:
  class Caller {
   public:
    Caller() : is_outside_(false) {}
    Caller(const Caller&) = delete;
    Caller& operator=(const Caller&) = delete;
    ~Caller() { set_outside(false); }
    void set_outside(bool outside) {
      if (std::exchange(is_outside_, outside) != outside) outside_ += outside ? 1 : -1;
    }

   private:
    bool is_outside_;
  };

  /// The living threads that have been in the backend and are not now. Each counts itself.
  static inline std::atomic<int> outside_ = 0;
  static inline thread_local Caller caller_;
};

}  // namespace ringlet::torch_backend
