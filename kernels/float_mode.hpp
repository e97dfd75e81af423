// The caller's thread may flush subnormals, round upward or trap. Kernels must not.
#pragma once

#include <cstdint>

#include "kernels/reduce.hpp"

#if defined(__x86_64__)
#include <xmmintrin.h>
#elif !defined(__aarch64__)
#include <cfenv>
#endif

namespace ringlet {

#if defined(__x86_64__)
inline constexpr std::uint64_t kDefaultFloatMode = _MM_MASK_MASK;
inline std::uint64_t float_mode() { return _mm_getcsr() & ~_MM_EXCEPT_MASK; }
inline void set_float_mode(std::uint64_t mode) {
  _mm_setcsr(static_cast<unsigned>(mode) | _MM_GET_EXCEPTION_STATE());
}
#elif defined(__aarch64__)
inline constexpr std::uint64_t kDefaultFloatMode = 0;
inline std::uint64_t float_mode() {
  std::uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
inline void set_float_mode(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
inline constexpr std::uint64_t kDefaultFloatMode = FE_TONEAREST;
inline std::uint64_t float_mode() { return std::fegetround(); }
inline void set_float_mode(std::uint64_t mode) { std::fesetround(static_cast<int>(mode)); }
#endif

/// Runs a kernel in the default floating-point mode, for a thread that is in another. Compilers
/// move arithmetic across a change of mode, but not out of a call that they cannot see into.
[[gnu::cold, gnu::noinline]] inline void combine_in_default_mode(
    void (*combine)(const Combination&), const Combination& combination) {
  const std::uint64_t mode = float_mode();
  set_float_mode(kDefaultFloatMode);
  const volatile auto opaque = combine;
  opaque(combination);
  set_float_mode(mode);
}

}  // namespace ringlet
