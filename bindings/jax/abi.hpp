// The part of MPItrampoline's binary interface that XLA uses. Handles are ours to choose.
#pragma once

#include <cstdint>

namespace ringlet::jax {

/// A communicator's handle is its address. A data type's or operator's handle is its enumerator
/// plus one, because zero is the value of all the constants that XLA does not use.
using Handle = std::uintptr_t;

constexpr Handle handle_of(auto enumerator) { return static_cast<Handle>(enumerator) + 1; }

template <class Enumeration>
constexpr Enumeration named_by(Handle handle) {
  return static_cast<Enumeration>(handle - 1);
}

inline constexpr Handle kWorld = 1;
inline constexpr int kSuccess = 0;
inline constexpr int kFailure = 1;
inline constexpr int kMaxErrorBytes = 1024;

/// The functions that loader.cpp forwards XLA's calls to. Those that move data return kSuccess or
/// kFailure.
struct Calls {
  void (*init)();
  void (*finalize)();
  const char* (*last_error)();
  int (*rank)(Handle communicator);
  int (*size)(Handle communicator);
  Handle (*split)(int colour, int key);
  void (*free)(Handle communicator);
  int (*allreduce)(const void* input, void* output, int count, Handle type, Handle op,
                   Handle communicator);
  int (*all_gather)(const void* input, void* output, int count, Handle type, Handle communicator);
  int (*reduce_scatter)(const void* input, void* output, int count, Handle type, Handle op,
                        Handle communicator);
  /// `send` and `receive` only queue a call. `wait` runs all of its thread's queued calls together.
  int (*send)(const void* input, int count, Handle type, int to, int tag, Handle communicator);
  int (*receive)(void* output, int count, Handle type, int from, int tag, Handle communicator);
  int (*wait)();
};

}  // namespace ringlet::jax
