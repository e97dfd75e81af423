// A process's one segment: its doorbell, a queue to each neighbour, and a pool of slots for
// messages that do not fit a queue's cell. A slot may go to several neighbours at once.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/share.hpp"
#include "shm/doorbell.hpp"
#include "shm/queue.hpp"
#include "shm/segment.hpp"

namespace ringlet {

struct MailboxLayout {
  static constexpr std::size_t kMaxNeighbours = 512;
  static constexpr int kMaxSlots = 64;
  static constexpr std::size_t kMaxSlotBytes = std::size_t{256} << 10;
  static constexpr std::size_t kMaxPoolBytes = std::size_t{4} << 20;

  alignas(kLinePair) Doorbell bell;
  // Written by the owner: it has no free slot, so readers should copy out what they hold. A hint.
  alignas(kLinePair) std::atomic<bool> dry;
  // Written by the owner during init. The bootstrap's next exchange publishes them.
  std::size_t slot_bytes;
  int slot_count;
  pid_t pid;
  std::uintptr_t address_of_id;
  std::atomic<std::uint64_t> heap;  // Written once by the owner: the id of its heap's segment.
  // Written by the owner: the last keys whose loans it took back. The count publishes them.
  alignas(kLinePair) std::atomic<std::uint64_t> revocations;
  std::array<std::atomic<std::uint64_t>, 256> revoked;
  // Written by the owner: the process that reads each queue. It publishes the queue's memory.
  alignas(kLinePair) std::array<std::atomic<std::uint64_t>, kMaxNeighbours> readers;

  std::array<Queue, kMaxNeighbours> queues;
  alignas(4096) std::array<std::byte, kMaxPoolBytes> pool;
};

/// Any process's mailbox, mapped here.
class MailboxView {
 public:
  explicit MailboxView(std::unique_ptr<Segment> segment) : segment_(std::move(segment)) {}
  /// Empty if that process's memory cannot be attached from here.
  static std::optional<MailboxView> open(std::uint64_t owner);

  Segment& segment() const { return *segment_; }
  MailboxLayout& layout() const { return *reinterpret_cast<MailboxLayout*>(segment_->data()); }
  std::byte* slot(int index) const { return &layout().pool[index * layout().slot_bytes]; }
  /// Null if the owner has made no queue for that reader.
  Queue* queue_to(std::uint64_t reader) const;

 private:
  std::unique_ptr<Segment> segment_;
};

/// This process's own mailbox.
class Mailbox : public MailboxView {
 public:
  using MailboxView::MailboxView;
  /// Null if there is no shared memory to be had.
  static std::unique_ptr<Mailbox> create(std::uint64_t id);

  /// On the first call, sizes the pool for a host with this many processes. False if there is no
  /// room.
  bool reserve_pool(std::size_t processes);
  /// The queue to a neighbour, made on first use. Null if there is no room.
  QueueWriter* writer_to(std::uint64_t reader);
  /// Takes back a neighbour's slots for good. A reader must therefore check Queue::evicted after it
  /// has read a slot.
  void evict(std::uint64_t reader);
  /// Frees the queue of a neighbour that has ended.
  void remove(std::uint64_t reader);

  /// A slot for a message of `bytes`, which is neither held here nor with any neighbour. Negative
  /// if there is none.
  int take_slot(std::size_t bytes = 0);
  /// The slot is held while a copy of the returned Share exists.
  const Share& hold(int slot) const { return holds_[slot]; }

 private:
  struct Neighbour {
    QueueWriter writer;
    bool is_evicted = false;
  };
  std::map<std::uint64_t, Neighbour> neighbours_;
  std::uint64_t free_ = 0;  // Some that were free at the last look at the queues.
  std::vector<Share> holds_;
};

}  // namespace ringlet
