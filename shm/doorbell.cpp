#include "shm/doorbell.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

// std::atomic::wait would do, but it has no time limit and does not cross processes.

namespace ringlet {

std::uint32_t Doorbell::arm() { return word_.fetch_or(1) | 1; }

void Doorbell::sleep(std::uint32_t ticket, std::chrono::nanoseconds time) {
  constexpr long kSecond = 1'000'000'000;
  const timespec limit{time.count() / kSecond, time.count() % kSecond};
  syscall(SYS_futex, &word_, FUTEX_WAIT, ticket, &limit, nullptr, 0);
}

void Doorbell::wake(std::uint32_t seen) {
  // If this fails, another waker came first and wakes the same sleepers.
  if (word_.compare_exchange_strong(seen, seen + 1, std::memory_order_release)) {
    syscall(SYS_futex, &word_, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
  }
}

}  // namespace ringlet
