// Bytes that can be appended to without ever being moved by a copy.
#pragma once

#include <sys/mman.h>

#include <new>
#include <string_view>
#include <utility>

namespace ringlet::team {

class Bytes {
 public:
  Bytes() = default;
  Bytes(const Bytes&) = delete;
  Bytes& operator=(const Bytes&) = delete;
  ~Bytes() {
    if (room_ > 0) munmap(data_, room_);
  }

  std::string_view view() const { return {data_, size_}; }
  void append(std::string_view more) { more.copy(extend(more.size()), more.size()); }
  /// Adds zeros, and returns them. Faults on small pages would take longer than filling them.
  char* extend(std::size_t more) {
    if (size_ + more >= room_) {
      const std::size_t room = 2 * size_ + more + 1;
      void* const moved = room_ > 0 ? mremap(data_, room_, room, MREMAP_MAYMOVE)
                                    : mmap(nullptr, room, PROT_READ | PROT_WRITE,
                                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
      if (moved == MAP_FAILED) throw std::bad_alloc();
      madvise(moved, room, MADV_HUGEPAGE);
      data_ = static_cast<char*>(moved);
      room_ = room;
    }
    return data_ + std::exchange(size_, size_ + more);
  }

 private:
  char* data_ = nullptr;
  std::size_t size_ = 0;
  std::size_t room_ = 0;
};

}  // namespace ringlet::team
