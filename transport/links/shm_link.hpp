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
  /// Gives the system back the memory of a neighbour that has ended. None of it may be in use.
  void let_go();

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
  void evict() override { mine_.evict(their_id_); }
  bool is_evicted() const override;
  std::string_view check_health() override;
  bool proves_death() const override;

 private:
  /// For a message whose bytes are not in its cell.
  Arrival front_elsewhere(const Queue::Cell& cell);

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
  bool has_let_go_ = false;
};

inline std::byte* ShmLink::reserve(std::size_t bytes) {
  Queue::Cell* cell = writer_.next();
  if (cell == nullptr) return nullptr;
  if (bytes <= kInlineBytes) {
    reserved_slot_ = -1;
    return &cell->body[sizeof(Header)];
  }
  reserved_slot_ = mine_.free_slot();
  return reserved_slot_ < 0 ? nullptr : mine_.slot(reserved_slot_);
}

inline void ShmLink::commit(const Header& header) {
  *reinterpret_cast<Header*>(writer_.current().body.data()) = header;
  writer_.publish(reserved_slot_);
  if (reserved_slot_ >= 0) mine_.mark_used(reserved_slot_);
  their_bell_.ring();
}

inline Arrival ShmLink::front() {
  const Queue::Cell* cell = reader_.front();
  if (cell == nullptr) return {};
  const auto* header = reinterpret_cast<const Header*>(cell->body.data());
  if (cell->slot >= 0 || header->length > kInlineBytes) return front_elsewhere(*cell);
  return {header, &cell->body[sizeof(Header)]};
}

inline bool ShmLink::is_evicted() const {
  read_fence();
  return inbound_.evicted.load(std::memory_order_relaxed);
}

inline void ShmLink::pop() {
  if (const int slot = reader_.front()->slot; slot >= 0) reader_.give_back(slot);
  reader_.pop();
  their_bell_.ring();
}

}  // namespace ringlet
