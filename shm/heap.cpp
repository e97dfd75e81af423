#include "shm/heap.hpp"

#include <pthread.h>

#include "base/hash.hpp"

namespace ringlet {

// Never destroyed: buffers may be released while the process exits.
Heap& Heap::instance() {
  static auto* const heap = new Heap;
  return *heap;
}

Heap::Heap() {
  pthread_atfork([] { instance().mutex_.lock(); }, [] { instance().mutex_.unlock(); },
                 [] {
                   Heap& heap = instance();
                   if (heap.segment_) {
                     heap.forked_ = true;
                     heap.segment_->disown();
                     heap.segment_->make_private();
                   }
                   heap.mutex_.unlock();
                 });
}

bool Heap::create_segment() {
  id_ = random_id();
  segment_ = Segment::create(id_, kBytes);
  if (!segment_) return false;
  base_.store(reinterpret_cast<std::uintptr_t>(segment_->data()), std::memory_order_release);
  std::atexit([] {
    if (!instance().forked_) instance().segment_->unlink();
  });
  return true;
}

void* Heap::allocate(std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  // Leave room for the mailboxes of processes that start later.
  const std::size_t spared = std::min(Segment::capacity() / 4, std::size_t{64} << 20);
  if (forked_ || bytes > kBytes || bytes + spared > Segment::room() ||
      (!segment_ && !create_segment()))
    return nullptr;
  const auto page = static_cast<std::size_t>(getpagesize());
  const std::size_t length = std::max(page, (bytes + page - 1) / page * page);
  std::size_t offset = 0;
  for (const auto& [start, taken] : used_) {
    if (start - offset >= length) break;
    offset = start + taken;
  }
  if (length > kBytes - offset || !segment_->reserve(segment_->data() + offset, length))
    return nullptr;
  used_.emplace(offset, length);

  return segment_->data() + offset;
}

bool Heap::release(void* buffer) {
  const std::size_t offset = offset_of(buffer);
  if (offset >= kBytes) return false;
  const std::lock_guard lock(mutex_);
  if (const auto entry = used_.extract(offset); entry && !forked_) {
    madvise(buffer, entry.mapped(), MADV_REMOVE);
  }
  return true;
}

}  // namespace ringlet
