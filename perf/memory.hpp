// Buffers whose cost is known, and what the process holds beyond them.
#pragma once

#include <cstddef>
#include <span>

namespace perf {

/// Whole pages, all resident, that go back to the system when freed. malloc might keep them.
class Pages {
 public:
  /// Shared ones come from Ringlet's allocator.
  Pages(std::size_t bytes, bool shared);
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages();

  std::span<std::byte> bytes() const { return bytes_; }

 private:
  std::span<std::byte> bytes_;
  bool shared_;
};

/// These count shared memory and libraries too.
std::size_t resident_bytes();
std::size_t peak_resident_bytes();
/// Resets the peak. If the kernel refuses, the old peak stays, so later readings may be too high.
void forget_peak();

}  // namespace perf
