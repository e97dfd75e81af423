// A collective that takes several plans, with local work between them, is written as a coroutine:
//
//   co_yield Phase{all_gather(&mine, all.data(), 1, DataType::u64)};
//
// Its group resumes it when that call is done. It counts as one call, blocking or not. If the
// communicator fails, the coroutine is destroyed where it stands.
#pragma once

#include <ringlet/call.hpp>

#include <coroutine>
#include <functional>

#include "base/buffer_pool.hpp"
#include "topology/topology.hpp"

namespace ringlet {

struct Phase {
  Call call;  ///< Its codec applies tile by tile, and it has no feedback.
  /// The ranks that take part, in the order in which the call numbers them. Empty means all.
  std::span<const int> ranks = {};
  /// If not null, an array as long as the input. This rank adds its encoding errors to it, in the
  /// input's units.
  float* dropped = nullptr;
};

class Sequence {
 public:
  struct promise_type {
    Sequence get_return_object() { return Sequence(Handle::from_promise(*this)); }
    static std::suspend_always initial_suspend() { return {}; }
    static std::suspend_always final_suspend() noexcept { return {}; }
    std::suspend_always yield_value(const Phase& next) {
      phase = next;
      return {};
    }
    static void return_void() {}
    static void unhandled_exception() { throw; }
    Phase phase;
  };

  Sequence() = default;
  Sequence(Sequence&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  Sequence& operator=(Sequence&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Sequence() {
    if (handle_) handle_.destroy();
  }

  /// Does the local work up to the next phase. Null at the end.
  const Phase* next() {
    if (!handle_ || handle_.done()) return nullptr;
    handle_.resume();
    return handle_.done() ? nullptr : &handle_.promise().phase;
  }

 private:
  using Handle = std::coroutine_handle<promise_type>;
  explicit Sequence(Handle handle) : handle_(handle) {}
  Handle handle_;
};

/// What a sequence may use of its communicator. The references last as long as the communicator.
struct Surroundings {
  const Topology& topology;
  int rank;
  BufferPool& buffers;
};

/// Makes the sequence anew for each run of a call. `seed` is the same on all ranks.
using Script = std::function<Sequence(std::uint64_t seed)>;

}  // namespace ringlet
