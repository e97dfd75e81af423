// A link through shared memory: our queue to the neighbour, and its queue to us.
#pragma once

#include <vector>

#include "shm/mailbox.hpp"
#include "transport/link.hpp"

namespace ringlet {

/// The doorbells of neighbours that may be asleep, waiting for what we just did. They are rung
/// together and late, so that one fence serves all and overlaps the wait for their messages.
class Wakeups {
 public:
  struct Entry {
    Doorbell* bell;
    Entry* next = nullptr;
    bool listed = false;
  };
  void add(Entry& entry) {
    if (!std::exchange(entry.listed, true)) entry.next = std::exchange(first_, &entry);
  }
  void ring() {
    if (first_ == nullptr) return;
    full_fence();
    for (; first_ != nullptr; first_ = first_->next) {
      first_->listed = false;
      first_->bell->ring();
    }
  }

 private:
  Entry* first_ = nullptr;
};

class ShmLink final : public Link {
 public:
  /// Both mailboxes must already hold a queue to the other.
  ShmLink(Mailbox& mine, std::uint64_t my_id, MailboxView theirs, std::uint64_t their_id,
          Wakeups& wakeups, BufferPool& buffers);

  std::byte* reserve(std::size_t bytes) override;
  void commit(const Header& header) override;
  Arrival front() override;
  void pop() override;
  Message take() override;
  void give_back(Message& message) override;
  bool wants_memory_back() const override;
  std::string_view broken() override;

 private:
  Mailbox& mine_;
  MailboxView theirs_;
  std::uint64_t their_id_;
  QueueWriter& writer_;
  QueueReader reader_;
  int reserved_slot_ = -1;
  Wakeups& wakeups_;
  Wakeups::Entry wakeup_;
  BufferPool& buffers_;
  std::string_view broken_;
};

}  // namespace ringlet
