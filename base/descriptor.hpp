#pragma once

#include <sys/eventfd.h>
#include <unistd.h>

#include <string_view>
#include <utility>
#include <vector>

namespace ringlet {

/// Owns a file descriptor. A negative one is none.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) ::close(fd_);
  }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

inline constexpr std::string_view kFewDescriptors =
    "the process has too few file descriptors left; raise ulimit -n";

inline bool has_spare_descriptors(std::size_t count) {
  std::vector<Descriptor> spare;
  while (spare.size() < count) {
    if (!spare.emplace_back(eventfd(0, EFD_CLOEXEC))) return false;
  }
  return true;
}

}  // namespace ringlet
