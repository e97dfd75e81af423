// A process's place in its job's store. The caller provides the locking.
#pragma once

#include <unordered_map>

#include "shm/metrics/record.hpp"
#include "shm/metrics/status.hpp"
#include "shm/metrics/store_file.hpp"

namespace ringlet::metrics {

/// Destroying one only closes and unmaps, which is what the child of a fork needs.
class WriterSlot {
 public:
  /// Makes the store if need be, and takes its first free writer slot. That may fail.
  WriterSlot(const std::string& job, bool named);

  /// Finds or adds a series. Null if there is no room.
  std::byte* slot_for(const Description& description);
  /// Null if not even the store could be made.
  CounterSlot* dropped() const;
  void publish(RankStatus status);
  /// Frees the writer slot, and removes the store if it is done with. The slots stay mapped.
  void leave();

 private:
  bool join(const std::string& job, bool named);
  bool try_take(std::size_t index);
  StoreLayout& store() const { return *reinterpret_cast<StoreLayout*>(store_.get()); }
  WriterSlotLayout& layout() const { return *reinterpret_cast<WriterSlotLayout*>(memory_.get()); }

  StoreFile file_;
  StoreFile locks_;  // Opened apart from file_, which a mapping keeps open.
  Mapping store_;
  Mapping memory_;
  std::size_t index_ = 0;
  std::unordered_map<std::string, std::byte*> slots_;  // By identity.
};

}  // namespace ringlet::metrics
