// Buffers that the program asks to have in shared memory, so that neighbours read them in place.
// They all lie in one sparse segment, which is made at the first request.
#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "shm/segment.hpp"

namespace ringlet {

class Heap {
 public:
  static constexpr std::size_t kBytes = std::size_t{64} << 30;  // Of address space.

  static Heap& instance();

  /// Whole pages. Null if there is no room, and in the child of a fork.
  void* allocate(std::size_t bytes);
  /// False if the buffer is not one of the heap's.
  bool release(void* buffer);

  /// Whether an address is in the heap, and other processes see what this one writes there.
  bool is_shared(const void* data) const { return offset_of(data) < kBytes && !forked_; }
  /// kBytes or more for an address outside.
  std::size_t offset_of(const void* data) const {
    const std::uintptr_t base = base_.load(std::memory_order_acquire);
    return base != 0 ? reinterpret_cast<std::uintptr_t>(data) - base : kBytes;
  }
  std::uint64_t id() const { return id_; }

 private:
  Heap();
  bool create_segment();

  std::mutex mutex_;
  bool forked_ = false;
  std::uint64_t id_ = 0;
  std::unique_ptr<Segment> segment_;
  std::atomic<std::uintptr_t> base_ = 0;     // Written once. It publishes id_.
  std::map<std::size_t, std::size_t> used_;  // Lengths, by offset.
};

}  // namespace ringlet
