// A link through shared memory: our queue to the neighbour, and its queue to us.
//
// A message of up to 32 bytes shares a cache line with the queue's flag, and one of up to
// kInlineBytes fits in its cell. A longer one takes a slot in the sender's pool, which several
// neighbours may read, or is a loan. After reading a loan, the reader checks that the lender has
// not ended its call.
#pragma once

#include <cstring>

#include "kernels/copy.hpp"
#include "shm/loan.hpp"
#include "transport/links.hpp"

namespace ringlet {

class ShmLink final : public Link {
 public:
  /// Both mailboxes must already hold a queue to the other. With `single_copy`, the neighbour may
  /// lend us private memory, if we can read it.
  ShmLink(Mailbox& mine, ProcessId my_id, MailboxView theirs, ProcessId their_id, bool single_copy);
  /// The neighbour must have ended and the control stream must be gone, since the queue is reused.
  ~ShmLink() override;

  std::unique_ptr<Stream> control_stream() const;

  Region acquire(std::size_t bytes) override;
  bool send(const Header& header, const Region& region, Stamp stamp) override;
  bool receive(Message& message) override;
  bool release(const Message& message) override;
  void cancel() override { mine_.evict(their_id_); }
  LinkState poll() override;
  bool can_lend(const std::byte* data, bool summed) const override;
  const std::byte* fetch(const Message& loan, std::byte* spare) const override;

 private:
  // A cell's body is a header, then the message if it fits.
  static_assert(sizeof(Header) + kInlineBytes == sizeof(Queue::Cell::body));
  static constexpr std::size_t kBytesInFirstLine = 32;

  void describe_loan(const std::byte* data, std::byte* description) const;
  void find_elsewhere(const Queue::Cell& cell, Message& message);

  Mailbox& mine_;
  MailboxView theirs_;
  ProcessId their_id_;
  QueueWriter& writer_;
  Queue& inbound_;
  QueueReader reader_;
  Borrower borrower_;
  Doorbell& their_bell_;
};

inline bool ShmLink::send(const Header& header, const Region& region, Stamp /*stamp*/) {
  Queue::Cell* cell = writer_.next();
  if (cell == nullptr) return false;
  // Field by field, since a wide load of fields that were just stored would stall.
  new (cell->body.data()) Header{header.channel, header.label,   header.length,
                                 header.terms,   header.credits, header.kind};
  if (header.kind == Kind::loan) {
    describe_loan(region.data, &cell->body[sizeof(Header)]);
  } else if (region.slot < 0) {
    copy_bytes(region.data, header.length, &cell->body[sizeof(Header)]);
  }
  writer_.publish(region.slot);
  their_bell_.ring();
  return true;
}

inline bool ShmLink::receive(Message& message) {
  const Queue::Cell* cell = reader_.front();
  if (cell == nullptr) return false;
  message.header = *reinterpret_cast<const Header*>(cell->body.data());
  message.flaw = Flaw::none;
  message.region.data = nullptr;
  message.region.slot = -1;
  if (cell->slot >= 0 || message.header.length > kInlineBytes) {
    find_elsewhere(*cell, message);
  } else {  // By whole lines. For any other length the compiler picks a slow instruction.
    constexpr std::size_t kLine = 64;
    const std::byte* bytes = &cell->body[sizeof(Header)];
    std::memcpy(message.small.data(), bytes, kBytesInFirstLine);
    for (std::size_t at = kBytesInFirstLine; at < message.header.length; at += kLine)
      std::memcpy(&message.small[at], bytes + at, kLine);
  }
  reader_.pop();
  their_bell_.ring();
  return true;
}

}  // namespace ringlet
