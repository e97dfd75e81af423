#include "transport/links/shm_link.hpp"

#include <cstring>

#include "shm/heap.hpp"

namespace ringlet {
namespace {

constexpr std::string_view kDied = "died";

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

void ShmLink::let_go() {
  if (std::exchange(has_let_go_, true)) return;
  borrower_.unmap_heap();
  theirs_.segment().let_go();
  Segment::reclaim();
}

Arrival ShmLink::front_elsewhere(const Queue::Cell& cell) {
  const auto* header = reinterpret_cast<const Header*>(cell.body.data());
  const MailboxLayout& sender = theirs_.layout();
  if (cell.slot < 0 && header->kind == Kind::loan) return {header, &cell.body[sizeof(Header)]};
  if (cell.slot < 0 || cell.slot >= sender.slot_count || header->length > sender.slot_bytes) {
    broken_ = "sent a damaged message";
    return {};
  }
  if (borrower_.map_new_heap()) inbound_.reads_heap = true;
  return {header, theirs_.slot(cell.slot)};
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
  const Heap& heap = Heap::instance();
  if (!heap.is_shared(data)) return !summed && writer_.queue().reads_private_memory;
  // The neighbour maps the heap when it next finds a slot of ours. Until then, or if it cannot, we
  // copy.
  if (mine_.layout().heap != heap.id()) mine_.layout().heap = heap.id();
  return writer_.queue().reads_heap;
}

void ShmLink::lend(Header header, const std::byte* data) {
  const Heap& heap = Heap::instance();
  const bool shared = heap.is_shared(data);
  const Loan loan{shared ? 1U : 0U,
                  shared ? heap.offset_of(data) : reinterpret_cast<std::uintptr_t>(data),
                  mine_.layout().revocations};
  std::memcpy(&writer_.current().body[sizeof(Header)], &loan, sizeof loan);
  commit(header);
}

const std::byte* ShmLink::borrow(Arrival loan, std::byte* spare) {
  const Loan where = loan_in(loan);
  const std::size_t bytes = loan.header->length;
  const std::byte* data = where.in_heap != 0 ? borrower_.find(where, bytes) : spare;
  if (data != nullptr && (where.in_heap != 0 || borrower_.read(where, spare, bytes))) return data;
  if (still_stands(loan) && check_health().empty())
    broken_ = "lent memory that cannot be read from here";
  return nullptr;
}

bool ShmLink::still_stands(Arrival loan) const {
  return borrower_.still_stands(loan_in(loan), communicator_of(loan.header->channel));
}

std::string_view ShmLink::check_health() {
  if (broken_ != kDied && !theirs_.segment().owner_lives()) {
    broken_ = kDied;
    theirs_.segment().unlink();
    mine_.forget(their_id_);
  }
  return broken_;
}

bool ShmLink::proves_death() const { return broken_ == kDied; }

}  // namespace ringlet
