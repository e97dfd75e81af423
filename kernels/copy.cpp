// Highway includes this file once for each target.
#include "kernels/copy.hpp"

#include <cstdint>

#include "kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/copy.cpp"
#include <hwy/foreach_target.h>

#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ringlet::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// All of a step's loads come before its stores, lest a load wait on a store to the same offset in
/// another page. Returns where it stopped.
template <bool kStream, bool kTwice>
std::size_t copy_steps(const std::uint8_t* source, std::size_t at, std::size_t end,
                       std::uint8_t* result, std::uint8_t* copy) {
  const hn::ScalableTag<std::uint8_t> d;
  const std::size_t n = hn::Lanes(d);
  const auto put = [=](auto v, std::size_t place) HWY_ATTR {
    if constexpr (kTwice) hn::StoreU(v, d, copy + place);
    kStream ? hn::Stream(v, d, result + place) : hn::StoreU(v, d, result + place);
  };
  for (; at + 4 * n <= end; at += 4 * n) {
    const auto v0 = hn::LoadU(d, source + at), v1 = hn::LoadU(d, source + at + n);
    const auto v2 = hn::LoadU(d, source + at + 2 * n), v3 = hn::LoadU(d, source + at + 3 * n);
    put(v0, at), put(v1, at + n), put(v2, at + 2 * n), put(v3, at + 3 * n);
  }
  if constexpr (kStream) hwy::FlushStream();
  return at;
}

void copy_by_lines(const std::byte* source, std::size_t bytes, std::byte* result, std::byte* copy,
                   bool stream) {
  const auto steps = stream
                         ? (copy != nullptr ? copy_steps<true, true> : copy_steps<true, false>)
                         : (copy != nullptr ? copy_steps<false, true> : copy_steps<false, false>);
  const std::size_t first = -reinterpret_cast<std::uintptr_t>(result) % 64;
  const std::size_t rest =
      steps(reinterpret_cast<const std::uint8_t*>(source), first, bytes,
            reinterpret_cast<std::uint8_t*>(result), reinterpret_cast<std::uint8_t*>(copy));
  for (std::byte* target : {result, copy}) {
    if (target == nullptr) continue;
    std::memcpy(target, source, first);
    std::memcpy(target + rest, source + rest, bytes - rest);
  }
}

}  // namespace
}  // namespace ringlet::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringlet {
namespace {

HWY_EXPORT(copy_by_lines);

/// glibc 2.36 copies kilobytes by `rep movsb`. Most CPUs then write whole lines without reading
/// them, but Zen 3 and Zen 4 are up to twice as slow as with vectors.
bool memcpy_is_slow() {
#ifdef __x86_64__
  return __builtin_cpu_is("amdfam19h");
#else
  return false;
#endif
}

}  // namespace

void copy_many_bytes(const std::byte* source, std::size_t bytes, std::byte* result, std::byte* copy,
                     bool stream) {
  if (copy == nullptr && !stream && !memcpy_is_slow())
    return void(std::memcpy(result, source, bytes));
  HWY_DYNAMIC_DISPATCH(copy_by_lines)(source, bytes, result, copy, stream);
}

}  // namespace ringlet
#endif
