#include "tests/support/buffer.hpp"

#include <sys/mman.h>
#include <unistd.h>
#include <ringlet/ringlet.hpp>

#include <cstdlib>
#include <cstring>
#include <random>

namespace ringlet::test {

namespace {

/// With TEST_SHARED, most buffers come from the shared allocator, and not the same ones on each
/// rank.
bool next_is_shared() {
  static const bool wanted = std::getenv("TEST_SHARED") != nullptr;
  thread_local std::minstd_rand random(getpid());
  return wanted && random() % 4 != 0;
}

}  // namespace

Buffer::Buffer(std::size_t bytes, std::size_t slack)
    : bytes_(bytes), expected_(kGuard + bytes + slack, std::byte{0xa5}) {
  if (next_is_shared()) {
    start_ = static_cast<std::byte*>(allocate(expected_.size()));
    std::ranges::copy(expected_, start_);
    return;
  }
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t usable = (expected_.size() + page - 1) / page * page;
  void* memory = mmap(nullptr, usable + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED || mprotect(memory, usable, PROT_READ | PROT_WRITE) != 0) {
    throw std::bad_alloc();
  }
  mapping_ = {static_cast<std::byte*>(memory), usable + page};
  start_ = mapping_.data() + usable - expected_.size();
  std::ranges::copy(expected_, start_);
}

Buffer::~Buffer() {
  mapping_.empty() ? deallocate(start_) : void(munmap(mapping_.data(), mapping_.size()));
}

void Buffer::write(std::size_t offset, const Bytes& bytes) {
  std::ranges::copy(bytes, data() + offset);
  expect(offset, bytes);
}

void Buffer::expect(std::size_t offset, const Bytes& bytes) {
  std::ranges::copy(bytes, expected_.data() + kGuard + offset);
}

AssertionResult Buffer::is_as_expected() const { return compare(0, expected_.size()); }

AssertionResult Buffer::guards_are_intact() const {
  const AssertionResult front = compare(0, kGuard);
  return front ? compare(kGuard + bytes_, expected_.size()) : front;
}

AssertionResult Buffer::compare(std::size_t from, std::size_t to) const {
  if (std::memcmp(start_ + from, expected_.data() + from, to - from) == 0) {
    return AssertionSuccess();
  }
  const auto [got, wanted] = std::mismatch(start_ + from, start_ + to, expected_.data() + from);
  return AssertionFailure() << "byte " << got - data() << " of " << bytes_ << " is "
                            << static_cast<int>(*got) << ", not " << static_cast<int>(*wanted);
}

}  // namespace ringlet::test
