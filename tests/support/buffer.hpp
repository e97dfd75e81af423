#pragma once

#include "tests/support/checks.hpp"

namespace ringlet::test {

using Bytes = std::vector<std::byte>;

/// Memory between guard bytes, followed by an inaccessible page. It knows what it should hold.
class Buffer {
 public:
  /// `slack` is the number of guard bytes between the end and the inaccessible page.
  explicit Buffer(std::size_t bytes, std::size_t slack = 64);
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  std::byte* data() const { return start_ + kGuard; }

  /// Stores bytes, which are then expected to stay.
  void write(std::size_t offset, const Bytes& bytes);
  /// Says what the library should store.
  void expect(std::size_t offset, const Bytes& bytes);

  AssertionResult is_as_expected() const;
  /// For use after an error, when the contents are undefined.
  AssertionResult guards_are_intact() const;

 private:
  static constexpr std::size_t kGuard = 64;

  AssertionResult compare(std::size_t from, std::size_t to) const;

  std::size_t bytes_;
  Bytes expected_;  ///< With both guards.
  std::span<std::byte> mapping_;
  std::byte* start_;
};

}  // namespace ringlet::test
