// A link through shared memory: our queue to the neighbour, and its queue to us.
#pragma once

#include "shm/loan.hpp"
#include "transport/link.hpp"

namespace ringlet {

class ShmLink final : public Link {
 public:
  /// Both mailboxes must already hold a queue to the other.
  ShmLink(Mailbox& mine, std::uint64_t my_id, MailboxView theirs, std::uint64_t their_id,
          BufferPool& buffers);

  /// Tells the neighbour that it may lend us private memory, if we can read it.
  void accept_private_loans();

  std::byte* reserve(std::size_t bytes) override;
  void commit(const Header& header) override;
  Arrival front() override;
  void pop() override;
  Message take() override;
  void give_back(Message& message) override;
  bool wants_memory_back() const override;
  bool can_lend(const std::byte* data, bool summed) const override;
  void lend(Header header, const std::byte* data) override;
  const std::byte* borrow(Arrival loan, std::byte* spare) override;
  bool still_stands(Arrival loan) const override;
  std::string_view broken() override;

 private:
  Mailbox& mine_;
  MailboxView theirs_;
  std::uint64_t their_id_;
  QueueWriter& writer_;
  Queue& inbound_;
  QueueReader reader_;
  Borrower borrower_;
  int reserved_slot_ = -1;
  Doorbell& their_bell_;
  BufferPool& buffers_;
  std::string_view broken_;
};

}  // namespace ringlet
