#include "transport/shm_link.hpp"

#include <cstring>

namespace ringlet {

// A cell's body is a header, then the message if it fits.
static_assert(sizeof(Header) + kInlineBytes == sizeof(Queue::Cell::body));

ShmLink::ShmLink(Mailbox& mine, std::uint64_t my_id, MailboxView theirs, std::uint64_t their_id,
                 BufferPool& buffers)
    : mine_(mine),
      theirs_(std::move(theirs)),
      their_id_(their_id),
      writer_(*mine.writer_to(their_id)),
      reader_(*theirs_.queue_to(my_id)),
      their_bell_(theirs_.layout().bell),
      buffers_(buffers) {}

std::byte* ShmLink::reserve(std::size_t bytes) {
  Queue::Cell* cell = writer_.next();
  if (cell == nullptr) return nullptr;
  if (bytes <= kInlineBytes) {
    reserved_slot_ = -1;
    return &cell->body[sizeof(Header)];
  }
  reserved_slot_ = mine_.free_slot();
  return reserved_slot_ < 0 ? nullptr : mine_.slot(reserved_slot_);
}

void ShmLink::commit(const Header& header) {
  std::memcpy(writer_.current().body.data(), &header, sizeof header);
  writer_.publish(reserved_slot_);
  if (reserved_slot_ >= 0) mine_.mark_lent(reserved_slot_);
  their_bell_.ring();
}

Arrival ShmLink::front() {
  const Queue::Cell* cell = reader_.front();
  if (cell == nullptr) return {};
  const auto* header = reinterpret_cast<const Header*>(cell->body.data());
  if (cell->slot < 0) {
    if (header->length <= kInlineBytes) return {header, &cell->body[sizeof(Header)]};
  } else if (cell->slot < theirs_.layout().slot_count &&
             header->length <= theirs_.layout().slot_bytes) {
    return {header, theirs_.slot(cell->slot)};
  }
  broken_ = "sent a damaged message";
  return {};
}

void ShmLink::pop() {
  if (const int slot = reader_.front()->slot; slot >= 0) reader_.give_back(slot);
  reader_.pop();
  their_bell_.ring();
}

Message ShmLink::take() {
  const Arrival arrival = front();
  Message message{*arrival.header, arrival.data, {}, reader_.front()->slot};
  if (message.slot < 0) {
    message.buffer = buffers_.copy_of(arrival.data, message.header.length);
    message.data = message.buffer.get();
  }
  reader_.pop();
  their_bell_.ring();
  return message;
}

void ShmLink::give_back(Message& message) {
  if (message.slot < 0) return;
  reader_.give_back(std::exchange(message.slot, -1));
  their_bell_.ring();
}

bool ShmLink::wants_memory_back() const {
  return theirs_.layout().dry.load(std::memory_order_relaxed);
}

std::string_view ShmLink::broken() {
  if (broken_.empty() && !theirs_.segment().owner_lives()) {
    broken_ = "died";
    theirs_.segment().unlink();
    mine_.forget(their_id_);
  }
  return broken_;
}

}  // namespace ringlet
