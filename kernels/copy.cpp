// Highway includes this file once for each target.
#include "kernels/copy.hpp"

#include <array>
#include <bit>
#include <chrono>
#include <cstdint>

#include "base/fences.hpp"
#include "kernels/targets.hpp"
#include "kernels/trial.hpp"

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

// These trials affect only the speed: the same bytes are written either way.
constinit thread_local RunningTrial memcpy_is_faster;
constinit thread_local RunningTrial reader_is_far;

/// In nanoseconds, until its stores are done.
template <class Work>
auto time_of(Work work) {
  full_fence();
  const auto start = std::chrono::steady_clock::now();
  work();
  full_fence();
  return (std::chrono::steady_clock::now() - start).count();
}

/// memcpy often writes whole lines without reading them, but on some CPUs vectors are twice as
/// fast.
void copy_through_cache(const std::byte* source, std::size_t bytes, std::byte* result) {
  const auto copy = [&](bool by_memcpy, std::size_t begin, std::size_t end) {
    by_memcpy ? void(std::memcpy(result + begin, source + begin, end - begin))
              : HWY_DYNAMIC_DISPATCH(copy_by_lines)(source + begin, end - begin, result + begin,
                                                    nullptr, false);
  };
  // If source and result have almost the same offset in their pages, some CPUs' memcpy takes ten
  // times as long. That case is too rare for trials to find.
  const auto apart =
      (std::bit_cast<std::uintptr_t>(result) - std::bit_cast<std::uintptr_t>(source)) % 4096;
  if (apart != 0 && (apart < 64 || apart > 4096 - 64)) return copy(false, 0, bytes);
  if (!memcpy_is_faster.is_due(bytes)) return copy(memcpy_is_faster.answer(), 0, bytes);
  // Each method copies half. The challenger goes first and starts cold, so it wins only if it is
  // clearly faster.
  const bool usual = memcpy_is_faster.answer();
  const auto other_time = time_of([&] { copy(!usual, 0, bytes / 2); });
  const auto usual_time = time_of([&] { copy(usual, bytes / 2, bytes); });
  memcpy_is_faster.note(other_time < usual_time ? !usual : usual);
}

/// Whether taking a slot's lines back from its last reader is about as slow as fetching them from
/// memory. Both sides are then faster by way of memory. It overwrites some of the first kManyBytes.
bool is_reader_far(std::byte* slot) {
  const std::array lines = {slot + 1728, slot, slot + 1152, slot + 576};  // No stride to prefetch.
  const auto write_each = [&] {
    for (volatile std::byte* line : lines) {
      *line = {};
      full_fence();
    }
  };
  const auto from_reader = time_of(write_each);
  for (std::byte* line : lines) hwy::FlushCacheline(line);
  // Under load memory is slower, and most of all while we stream to it.
  constinit thread_local std::int64_t from_memory = INT32_MAX;
  from_memory = std::min<std::int64_t>(from_memory + 1, time_of(write_each));
  return 20 * from_reader > 17 * from_memory;
}

}  // namespace

void copy_many_bytes(const std::byte* source, std::size_t bytes, std::byte* result, std::byte* copy,
                     bool stream) {
  if (copy == nullptr && !stream) return copy_through_cache(source, bytes, result);
  HWY_DYNAMIC_DISPATCH(copy_by_lines)(source, bytes, result, copy, stream);
}

bool should_stream_to(std::byte* slot, std::size_t bytes) {
  if (!HWY_ARCH_X86) return false;  // Highway streams and flushes only there.
  if (reader_is_far.is_due(bytes)) reader_is_far.note(is_reader_far(slot));
  return reader_is_far.answer();
}

}  // namespace ringlet
#endif
