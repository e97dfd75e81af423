#include "sharding/strided_copy.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "kernels/copy.hpp"

namespace ringlet::sharding {
namespace {

struct Runs {
  const std::byte* source;
  std::byte* target;
  std::size_t bytes;
  std::size_t count;
  std::size_t source_stride;
  std::size_t target_stride;
  bool stream;
};

constexpr std::size_t kVectorBytes = 16;

/// Copies the runs that fill whole vectors, if they are packed in the source or in the target. The
/// packed side then needs one load or store for each vector.
template <class Item>
void copy_by_vectors(Runs& runs) {
  using Vector [[gnu::vector_size(kVectorBytes)]] = Item;
  constexpr std::size_t kLanes = kVectorBytes / sizeof(Item);
  const bool packs = runs.target_stride == sizeof(Item);
  if (runs.bytes != sizeof(Item) || (!packs && runs.source_stride != sizeof(Item))) return;
  for (; runs.count >= kLanes; runs.count -= kLanes) {
    Vector vector{};
    if (!packs) std::memcpy(&vector, runs.source, kVectorBytes);
#pragma GCC unroll 16
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      Item item = vector[lane];
      if (packs) {
        std::memcpy(&item, runs.source + lane * runs.source_stride, sizeof item);
        vector[lane] = item;
      } else {
        std::memcpy(runs.target + lane * runs.target_stride, &item, sizeof item);
      }
    }
    if (packs) std::memcpy(runs.target, &vector, kVectorBytes);
    runs.source += kLanes * runs.source_stride;
    runs.target += kLanes * runs.target_stride;
  }
}

/// For runs of kWidth bytes up to twice that, where a call of memcpy would take longer than the
/// copy. A memcpy of constant size becomes vector loads and stores, and two cover any such run.
template <std::size_t kWidth>
void copy_short_runs(Runs runs) {
  if constexpr (kWidth == 2) copy_by_vectors<std::uint16_t>(runs);
  if constexpr (kWidth == 4) copy_by_vectors<std::uint32_t>(runs);
  const std::size_t tail = runs.bytes - kWidth;
#pragma GCC unroll 4
  for (std::size_t i = 0; i < runs.count; ++i) {
    const std::byte* source = runs.source + i * runs.source_stride;
    std::byte* target = runs.target + i * runs.target_stride;
    std::memcpy(target, source, kWidth);
    if (tail > 0) std::memcpy(target + tail, source + tail, kWidth);
  }
}

void copy_runs(const Runs& runs) {
  switch (std::bit_floor(runs.bytes)) {
    case 1: return copy_short_runs<1>(runs);
    case 2: return copy_short_runs<2>(runs);
    case 4: return copy_short_runs<4>(runs);
    case 8: return copy_short_runs<8>(runs);
    case 16: return copy_short_runs<16>(runs);
    case 32: return copy_short_runs<32>(runs);
    case 64: return copy_short_runs<64>(runs);
    default:
      for (std::size_t i = 0; i < runs.count; ++i) {
        copy_bytes(runs.source + i * runs.source_stride, runs.bytes,
                   runs.target + i * runs.target_stride, nullptr, runs.stream);
      }
  }
}

}  // namespace

StridedCopy::StridedCopy(const Box& part, const Box& source, const Box& target,
                         std::size_t item_bytes)
    : bytes_(volume(part) * item_bytes), run_(item_bytes) {
  if (bytes_ == 0) return;
  std::size_t source_stride = item_bytes;
  std::size_t target_stride = item_bytes;
  for (std::size_t d = part.size(); d-- > 0;) {
    source_offset_ += (part[d].start - source[d].start) * source_stride;
    target_offset_ += (part[d].start - target[d].start) * target_stride;
    const std::size_t count = part[d].size();
    if (loops_.empty() && source_stride == run_ && target_stride == run_) {
      run_ *= count;
    } else if (Loop* last = loops_.empty() ? nullptr : &loops_.back();
               last != nullptr && source_stride == last->count * last->source_stride &&
               target_stride == last->count * last->target_stride) {
      last->count *= count;
    } else if (count > 1) {
      loops_.push_back({count, source_stride, target_stride});
    }
    source_stride *= source[d].size();
    target_stride *= target[d].size();
  }
}

void StridedCopy::run(Interval range, const std::byte* source, std::byte* target,
                      std::size_t source_skip, std::size_t target_skip) const {
  const Loop inner = loops_.empty() ? Loop{1, 0, 0} : loops_.front();
  for (std::size_t at = range.start; at < range.stop;) {
    const std::size_t within = at % run_;
    std::size_t from = source_offset_ + within;
    std::size_t to = target_offset_ + within;
    std::size_t rest = at / run_;
    const std::size_t runs_left = inner.count - rest % inner.count;
    for (const Loop& loop : loops_) {
      from += rest % loop.count * loop.source_stride;
      to += rest % loop.count * loop.target_stride;
      rest /= loop.count;
    }
    // Whole runs to the end of the inner loop, or else a piece of one.
    const std::size_t bytes = std::min(run_ - within, range.stop - at);
    const std::size_t count = bytes < run_ ? 1 : std::min(runs_left, (range.stop - at) / run_);
    copy_runs({source + (from - source_skip), target + (to - target_skip), bytes, count,
               inner.source_stride, inner.target_stride, stream_});
    at += bytes * count;
  }
}

}  // namespace ringlet::sharding
