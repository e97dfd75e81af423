// Copies a box from one row-major array to another. A "run" is a stretch of bytes that is
// contiguous in both arrays.
#pragma once

#include "sharding/boxes.hpp"

namespace ringlet::sharding {

class StridedCopy {
 public:
  /// Copies nothing.
  StridedCopy() = default;
  /// The arrays hold `source` and `target`, which both contain `part`.
  StridedCopy(const Box& part, const Box& source, const Box& target, std::size_t item_bytes);

  /// Makes long runs bypass the cache.
  void stream() { stream_ = true; }

  std::size_t bytes() const { return bytes_; }
  /// Whether the part is one run in both arrays.
  bool is_contiguous() const { return loops_.empty(); }
  /// Where the part begins in each array, in bytes.
  std::size_t source_offset() const { return source_offset_; }
  std::size_t target_offset() const { return target_offset_; }

  /// Copies a range of the part's bytes, counted in the part's own row-major order. `source` and
  /// `target` point `source_skip` and `target_skip` bytes into their arrays. A small buffer can
  /// therefore stand in for one stretch of a packed array.
  void run(Interval range, const std::byte* source, std::byte* target, std::size_t source_skip = 0,
           std::size_t target_skip = 0) const;

 private:
  struct Loop {
    std::size_t count;
    std::size_t source_stride;
    std::size_t target_stride;
  };

  std::size_t bytes_ = 0;
  std::size_t run_ = 0;  ///< The length of a run, in bytes.
  std::size_t source_offset_ = 0;
  std::size_t target_offset_ = 0;
  bool stream_ = false;
  std::vector<Loop> loops_;  ///< Over the runs, innermost first.
};

}  // namespace ringlet::sharding
