// A link through shared memory: our queue to the neighbour, and its queue to us.
#pragma once

#include "shm/mailbox.hpp"
#include "transport/link.hpp"

namespace ringlet {

class ShmLink final : public Link {
 public:
  /// Both mailboxes must already hold a queue to the other.
  ShmLink(Mailbox& mine, std::uint64_t my_id, MailboxView theirs, std::uint64_t their_id,
          BufferPool& buffers);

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
  Doorbell& their_bell_;
  BufferPool& buffers_;
  std::string_view broken_;
};

}  // namespace ringlet
