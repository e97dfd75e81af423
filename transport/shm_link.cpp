#include "transport/shm_link.hpp"

#include <cstring>

#include "shm/heap.hpp"

namespace ringlet {
namespace {

Loan loan_in(Arrival arrival) {
  Loan loan{};
  std::memcpy(&loan, arrival.data, sizeof loan);
  return loan;
}

std::size_t bytes_carried(const Header& header) {
  return header.kind == Kind::loan ? sizeof(Loan) : header.length;
}

}  // namespace

// A cell's body is a header, then the message if it fits.
static_assert(sizeof(Header) + kInlineBytes == sizeof(Queue::Cell::body));

ShmLink::ShmLink(Mailbox& mine, std::uint64_t my_id, MailboxView theirs, std::uint64_t their_id,
                 BufferPool& buffers)
    : mine_(mine),
      theirs_(std::move(theirs)),
      their_id_(their_id),
      writer_(*mine.writer_to(their_id)),
      inbound_(*theirs_.queue_to(my_id)),
      reader_(inbound_),
      borrower_(theirs_.layout(), their_id),
      their_bell_(theirs_.layout().bell),
      buffers_(buffers) {}

void ShmLink::accept_private_loans() {
  inbound_.reads_private_memory = borrower_.may_read_private_memory();
}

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
    if (bytes_carried(*header) <= kInlineBytes) return {header, &cell->body[sizeof(Header)]};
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
    message.buffer = buffers_.copy_of(arrival.data, bytes_carried(message.header));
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

bool ShmLink::can_lend(const std::byte* data, bool summed) const {
  return Heap::instance().offset_of(data) >= 0 || (!summed && writer_.queue().reads_private_memory);
}

void ShmLink::lend(Header header, const std::byte* data) {
  const Heap& heap = Heap::instance();
  Loan loan{0, reinterpret_cast<std::uintptr_t>(data), mine_.layout().revocations};
  if (const std::ptrdiff_t offset = heap.offset_of(data); offset >= 0) {
    loan.heap = heap.id();
    loan.address = offset;
  }
  std::memcpy(&writer_.current().body[sizeof(Header)], &loan, sizeof loan);
  commit(header);
}

const std::byte* ShmLink::borrow(Arrival loan, std::byte* spare) {
  const Loan where = loan_in(loan);
  const std::size_t bytes = loan.header->length;
  const std::byte* data = where.heap != 0 ? borrower_.map(where, bytes) : spare;
  if (data != nullptr && (where.heap != 0 || borrower_.read(where, spare, bytes))) return data;
  if (still_stands(loan) && broken().empty()) broken_ = "lent memory that cannot be read from here";
  return nullptr;
}

bool ShmLink::still_stands(Arrival loan) const {
  return borrower_.still_stands(loan_in(loan), communicator_of(loan.header->channel));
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
