// Orders accesses to memory that other cores share.
//
// Queues and loans use acquire and release, which also suffice on Arm. They need a full fence only
// where a write must precede a read of another word.
#pragma once

#include <atomic>

namespace ringlet {

inline void full_fence() {
#ifndef __SANITIZE_THREAD__  // TSan supports no fences, and cannot see other processes anyway.
  std::atomic_thread_fence(std::memory_order_seq_cst);
#endif
}

/// Keeps the reads before it ahead of those after it.
inline void read_fence() {
#ifndef __SANITIZE_THREAD__
  std::atomic_thread_fence(std::memory_order_acquire);
#endif
}

/// For the body of a spin loop.
inline void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  // On most cores `yield` takes no time, but our spin counts assume tens of cycles.
  asm volatile("isb");
#endif
}

}  // namespace ringlet
