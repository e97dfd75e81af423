// The allocator of shared buffers, and the trimming of private ones.
#include <ringlet/ringlet.hpp>

#include <new>

#include "collectives/api/process.hpp"
#include "shm/heap.hpp"

namespace ringlet {
namespace {

constexpr std::align_val_t kLineAlignment{64};

}  // namespace

void* allocate(std::size_t bytes) {
  void* shared = Heap::instance().allocate(bytes);
  if (shared != nullptr) return shared;
  void* own = bytes <= PTRDIFF_MAX ? ::operator new(bytes, kLineAlignment, std::nothrow) : nullptr;
  if (own == nullptr)
    throw Error(ErrorCode::system, "there is no memory for " + std::to_string(bytes) + " bytes");
  return own;
}

void deallocate(void* buffer) noexcept {
  if (!Heap::instance().release(buffer)) ::operator delete(buffer, kLineAlignment);
}

std::size_t trim_memory() {
  Runtime& runtime = Process::instance().runtime;
  const std::lock_guard lock(data_mutex);
  // What was sent to other hosts is kept until they have acknowledged it.
  runtime.linger([&] { return runtime.transport().settle(); }, std::chrono::milliseconds(200));
  BufferPool& buffers = runtime.transport().buffers();
  buffers.trim();
  return buffers.held();
}

}  // namespace ringlet
