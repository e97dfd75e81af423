// A store's file in /dev/shm, and the locks on it that show who lives.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/descriptor.hpp"
#include "shm/metrics/layout.hpp"

namespace ringlet::metrics {

struct Unmap {
  std::size_t bytes;
  void operator()(std::byte* data) const;
};
using Mapping = std::unique_ptr<std::byte, Unmap>;

/// The kernel drops a lock however its process ends, so process ids play no part.
class StoreFile {
 public:
  /// Each lock is on one byte. Writers hold this one shared; a process that removes the store holds
  /// it exclusively.
  static constexpr std::size_t kMembership = 0;
  /// A writer slot is claimed, cleared of its last holder's gauges, and only then shown as live.
  static constexpr std::size_t claim_of(std::size_t index) { return 1 + 2 * index; }
  static constexpr std::size_t life_of(std::size_t index) { return 2 + 2 * index; }

  static std::string name_for(std::string_view job);
  static std::vector<std::string> names();
  /// Removes this user's stores that have no writer. A named job's is kept for a while, or in any
  /// case if it is the one `wanted`.
  static void reclaim(const std::string& wanted = {});

  StoreFile() = default;
  StoreFile(const std::string& name, int flags);
  /// False if there is no such regular file.
  explicit operator bool() const { return bool(file_); }

  bool is_mine() const;
  bool is_removed() const;
  std::size_t size() const;
  /// Zero past the end. Unlike a mapping, this is safe where no memory is reserved.
  std::uint64_t word_at(std::size_t offset) const;

  /// These never wait.
  bool lock(std::size_t byte, bool shared = false) const;
  void unlock(std::size_t byte) const;
  bool is_locked(std::size_t byte) const;

  /// Backs a range with memory, unless that would leave too little of /dev/shm for messages.
  [[nodiscard]] bool reserve(std::size_t offset, std::size_t bytes) const;
  /// Null on failure.
  Mapping map(std::size_t offset, std::size_t bytes, int protection) const;
  /// Starts the time for which a named job's store is kept.
  void touch() const;

 private:
  Descriptor file_;
};

}  // namespace ringlet::metrics
