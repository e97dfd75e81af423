// The process's private memory for staging and scratch. It is taken from the system in chunks,
// which are halved to fit, and kept for reuse so that steady calls fault in no pages.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace ringlet {

struct MemoryPolicy {
  std::size_t reserve = 0;     ///< Taken at the start, and never given back.
  std::size_t cap = SIZE_MAX;  ///< The most that is held.
  /// Memory that has been idle for this long is given back. Zero is never.
  std::chrono::milliseconds trim = std::chrono::seconds(10);

  /// A preset, and changes to it: "static:reserve=16M", "dynamic:cap=1G,trim=2s", "pooled".
  static MemoryPolicy parse(std::string_view text);
  bool operator==(const MemoryPolicy&) const = default;
};

class OutOfMemory : public std::bad_alloc {
 public:
  explicit OutOfMemory(std::string text) : text_(std::move(text)) {}
  const char* what() const noexcept override { return text_.c_str(); }

 private:
  std::string text_;
};

/// Any thread may call. The pool must outlive its buffers.
class BufferPool {
 public:
  struct Recycle {
    BufferPool* pool;
    int size_class;
    void operator()(std::byte* memory) const {
      const std::lock_guard lock(pool->mutex_);
      pool->push(memory, size_class);
      pool->in_use_ -= std::size_t{1} << size_class;
    }
  };
  using Buffer = std::unique_ptr<std::byte, Recycle>;

  BufferPool() = default;
  BufferPool(const BufferPool&) = delete;
  BufferPool& operator=(const BufferPool&) = delete;
  ~BufferPool();

  void follow(const MemoryPolicy& policy);
  /// Aligned to a cache line, and not cleared. Past the cap it throws OutOfMemory.
  Buffer take(std::size_t bytes);
  Buffer copy_of(const std::byte* data, std::size_t bytes);

  /// Gives back idle chunks, but keeps the reserve and at least `keep` bytes.
  void trim(std::size_t keep = 0);
  /// Call it now and then, to trim as the policy says.
  void tick(std::chrono::milliseconds now);
  /// The cap changes only under the data lock.
  std::size_t cap() const { return policy_.cap; }
  std::size_t held() const { return held_; }

 private:
  void push(std::byte* memory, int size_class) {
    *reinterpret_cast<std::byte**>(memory) = idle_[size_class];
    idle_[size_class] = memory;
  }
  std::byte* pop(int size_class);
  std::byte* cut(int size_class);
  void grow(int size_class, bool for_reserve);
  void rejoin(std::size_t keep);

  std::mutex mutex_;
  MemoryPolicy policy_;
  std::map<std::byte*, int> chunks_;  // With their size classes, which are logarithms.
  std::vector<std::byte*> reserved_;
  std::array<std::byte*, 64> idle_{};  // A list for each class, linked through the buffers.
  std::atomic<std::size_t> held_ = 0;  // Written under the mutex. It publishes nothing.
  std::size_t in_use_ = 0;
  std::size_t recent_peak_ = 0;
  std::chrono::milliseconds last_trim_{};
};

using Buffer = BufferPool::Buffer;

}  // namespace ringlet
