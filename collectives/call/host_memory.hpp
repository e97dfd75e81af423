// Tells host memory from a device's, whose addresses the CPU cannot read.
#pragma once

#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdint>

namespace ringlet {

/// Drivers reserve addresses 2 MB at a time, so one answer holds for all of such a region.
class HostMemory {
 public:
  /// Whether `holds` has lately said yes for this region.
  static bool is_known(const void* address) {
    return slot_for(address).load(std::memory_order_relaxed) == region_of(address);
  }

  static bool holds(const void* address) {
    if (is_known(address)) return true;
    if (!is_readable(address)) return false;
    slot_for(address).store(region_of(address), std::memory_order_relaxed);
    return true;
  }

  /// Asks the kernel each time, so it stays right even if a driver has reused freed addresses.
  static bool is_readable(const void* address) {
    char byte = 0;
    const iovec to{&byte, 1}, from{const_cast<void*>(address), 1};
    return process_vm_readv(getpid(), &to, 1, &from, 1, 0) >= 0 || errno != EFAULT;
  }

 private:
  static std::uintptr_t region_of(const void* address) {
    return (reinterpret_cast<std::uintptr_t>(address) >> 21) + 1;  // Zero is an empty slot.
  }
  static std::atomic<std::uintptr_t>& slot_for(const void* address) {
    return known_[region_of(address) % known_.size()];
  }

  static inline std::array<std::atomic<std::uintptr_t>, 256> known_{};  // Hints only.
};

}  // namespace ringlet
