// A process's communicators by id. It also holds the mail that arrives before a communicator is
// made, and a record of each closed one.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <vector>

namespace ringlet {

template <class Living, class Mail, class ClosedRecord>
struct Directory {
  /// Adds a communicator, and returns the mail that arrived for it early.
  std::vector<Mail> open(std::uint64_t id, Living communicator) {
    living.emplace(id, std::move(communicator));
    auto mail = early.extract(id);
    return mail ? std::move(mail.mapped()) : std::vector<Mail>();
  }
  void close(std::uint64_t id, ClosedRecord record) {
    // A rank that asks about an older one is told that it has not been made, and runs into its
    // deadline.
    constexpr std::size_t kMostClosed = 4096;
    living.erase(id);
    closed.emplace(id, std::move(record));
    oldest_closed.push_back(id);
    if (oldest_closed.size() <= kMostClosed) return;
    closed.erase(oldest_closed.front());
    oldest_closed.pop_front();
  }

  std::map<std::uint64_t, Living> living;
  std::map<std::uint64_t, std::vector<Mail>> early;
  std::map<std::uint64_t, ClosedRecord> closed;
  std::deque<std::uint64_t> oldest_closed;
};

}  // namespace ringlet
