// Orders accesses to memory that other cores share.
#pragma once

#include <atomic>

namespace ringlet {

inline void full_fence() {
#ifndef __SANITIZE_THREAD__  // It has no fences, and follows no other process anyway.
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
  asm volatile(
      "isb");  // Most cores take no time over `yield`, and spin counts assume tens of cycles.
#endif
}

}  // namespace ringlet
