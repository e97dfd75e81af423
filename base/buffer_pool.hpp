// Private memory for staging and scratch, kept for reuse so that steady calls fault in no pages.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <vector>

namespace ringlet {

/// Not thread-safe. It must outlive its buffers.
class BufferPool {
 public:
  struct Recycle {
    BufferPool* pool;
    int size_class;
    void operator()(std::byte* memory) const;
  };
  using Buffer = std::unique_ptr<std::byte, Recycle>;

  BufferPool() = default;
  BufferPool(const BufferPool&) = delete;
  BufferPool& operator=(const BufferPool&) = delete;
  ~BufferPool();

  /// Aligned to a cache line, and not cleared.
  Buffer take(std::size_t bytes);
  Buffer copy_of(const std::byte* data, std::size_t bytes);

 private:
  std::array<std::vector<std::byte*>, 64> idle_;  // By the logarithm of the size.
  std::size_t idle_bytes_ = 0;
};

using Buffer = BufferPool::Buffer;

}  // namespace ringlet
