#include "base/buffer_pool.hpp"

#include <algorithm>
#include <bit>
#include <new>

namespace ringlet {
namespace {

constexpr std::align_val_t kAlignment{64};
constexpr std::size_t kSmallest = 64;
constexpr std::size_t kMostIdleBytes = std::size_t{16} << 20;

}  // namespace

BufferPool::~BufferPool() {
  for (const auto& buffers : idle_) {
    for (std::byte* memory : buffers) ::operator delete(memory, kAlignment);
  }
}

Buffer BufferPool::take(std::size_t bytes) {
  const std::size_t size = std::bit_ceil(std::max(bytes, kSmallest));
  const Recycle recycle{this, std::countr_zero(size)};
  auto& buffers = idle_[recycle.size_class];
  if (buffers.empty()) return {static_cast<std::byte*>(::operator new(size, kAlignment)), recycle};
  Buffer buffer(buffers.back(), recycle);
  buffers.pop_back();
  idle_bytes_ -= size;
  return buffer;
}

Buffer BufferPool::copy_of(const std::byte* data, std::size_t bytes) {
  Buffer buffer = take(bytes);
  std::copy_n(data, bytes, buffer.get());
  return buffer;
}

void BufferPool::Recycle::operator()(std::byte* memory) const {
  const std::size_t size = std::size_t{1} << size_class;
  if (pool->idle_bytes_ + size > kMostIdleBytes) return ::operator delete(memory, kAlignment);
  pool->idle_[size_class].push_back(memory);
  pool->idle_bytes_ += size;
}

}  // namespace ringlet
