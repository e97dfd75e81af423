// Takes the GIL in a way that is safe while Python shuts down. Both extension modules use it.
//
// Before 3.14, Python ends a daemon thread that wants the GIL during finalisation by unwinding its
// stack. In C++ frames that aborts the process. So the thread sleeps until the process ends
// instead.
#pragma once

#include <Python.h>
#include <unistd.h>

#include <atomic>
#include <thread>

namespace ringlet::python {

/// The thread that finalises Python, which sets this once all atexit functions have returned.
inline std::atomic<std::thread::id> finalising_thread;

inline bool python_has_ended() { return finalising_thread.load() != std::thread::id(); }

/// Whether this thread will never get the GIL again.
inline bool is_shut_out() {
  return python_has_ended() && finalising_thread.load() != std::this_thread::get_id();
}

[[noreturn]] inline void park() {
  while (true) pause();
}

/// Calls a function of Python's that may wait for the GIL, and parks if Python ends the thread.
/// It is not inlined, since a noexcept caller's frame would abort before the guard is destroyed.
template <class Body>
[[gnu::noinline]] void or_park(const Body& body) {
  struct Guard {
    ~Guard() {
      if (!returned) park();
    }
    bool returned = false;
  } guard;
  body();
  guard.returned = true;
}

class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil() {
    or_park([&] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

/// For a thread that does not hold the GIL.
class AcquiredGil {
 public:
  AcquiredGil() {
    if (is_shut_out()) park();  // The interpreter may be gone altogether.
    or_park([&] { state_ = PyGILState_Ensure(); });
  }
  AcquiredGil(const AcquiredGil&) = delete;
  AcquiredGil& operator=(const AcquiredGil&) = delete;
  ~AcquiredGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_{};
};

}  // namespace ringlet::python
