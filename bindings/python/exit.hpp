// What becomes of started calls when the process ends. Both extension modules use it.
//
// Python does not tell its exit status to anything that runs within it. So calls go on while it
// shuts down, and an exit handler of the C library, which gets the status, finishes them if it is
// 0. Otherwise the core's own handler fails them. ringlet/_exit.py reports an uncaught exception.
#pragma once

#include <pthread.h>

#include <cstdlib>
#include <functional>
#include <list>
#include <vector>

#include "bindings/python/shared_communicator.hpp"

namespace ringlet::python {

/// Registers a started call with the exit handler, for this object's lifetime. Any thread may make
/// or destroy one.
class StartedCall {
 public:
  /// `finish` waits for the call. It runs after Python has ended, so it must not need the GIL.
  StartedCall(std::weak_ptr<SharedCommunicator> communicator, std::function<void()> finish) {
    const std::lock_guard lock(list_.mutex);
    // Exit handlers run in reverse order. The core has registered its own, so ours runs first.
    std::call_once(list_.hooked, [] { on_exit(finish_all, nullptr); });
    place_ =
        list_.entries.insert(list_.entries.end(), {std::move(communicator), std::move(finish)});
  }
  StartedCall(const StartedCall&) = delete;
  StartedCall& operator=(const StartedCall&) = delete;
  ~StartedCall() {
    if (&list_ != current()) return;  // After a fork, the parent's mutex may stay locked.
    const std::lock_guard lock(list_.mutex);
    list_.entries.erase(place_);
  }

  /// Fails the listed calls on all ranks. Other communicators stay as they are.
  static void abort_all() {
    for (const Entry& entry : snapshot()) {
      if (const auto held = entry.communicator.lock()) held->abort("it raised an exception");
    }
  }

 private:
  struct Entry {
    std::weak_ptr<SharedCommunicator> communicator;
    std::function<void()> finish;
  };
  struct List {
    std::mutex mutex;
    std::once_flag hooked;
    std::list<Entry> entries;
  };

  /// The list is never destroyed. The child of a fork starts with an empty one.
  static List*& current() {
    static List* list = [] {
      pthread_atfork(nullptr, nullptr, [] { current() = new List; });
      return new List;
    }();
    return list;
  }

  static std::vector<Entry> snapshot() {
    const std::lock_guard lock(current()->mutex);
    return {current()->entries.begin(), current()->entries.end()};
  }

  static void finish_all(int status, void* /*argument*/) {
    if (status != 0) return;
    for (const Entry& entry : snapshot()) {
      try {
        entry.finish();
      } catch (const std::exception&) {  // No caller is left to tell.
      }
    }
  }

  List& list_ = *current();
  std::list<Entry>::iterator place_;
};

}  // namespace ringlet::python
