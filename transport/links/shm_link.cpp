#include "transport/links/shm_link.hpp"

#include "shm/heap.hpp"

namespace ringlet {
namespace {

Loan loan_in(const Message& message) {
  Loan loan{};
  std::memcpy(&loan, message.small.data(), sizeof loan);
  return loan;
}

/// The kernel drops the lock on the neighbour's segment however the neighbour ends.
class ShmStream final : public Stream {
 public:
  ShmStream(ByteRing& out, ByteRing& in, const MailboxView& theirs)
      : out_(out), in_(in), theirs_(theirs) {}

  std::size_t write(std::string_view bytes) override {
    const std::size_t taken = out_.write(bytes);
    theirs_.layout().bell.ring();
    return taken;
  }
  State read(std::string& bytes, bool thorough) override {
    const bool lives = !thorough || theirs_.segment().owner_lives();
    in_.read(bytes);
    return lives ? State::open : in_.is_complete ? State::ended : State::refused;
  }
  void vouch(bool is_complete) override { out_.is_complete = is_complete; }

 private:
  ByteRing& out_;
  ByteRing& in_;
  const MailboxView& theirs_;
};

}  // namespace

ShmLink::ShmLink(Mailbox& mine, ProcessId my_id, MailboxView theirs, ProcessId their_id,
                 bool single_copy)
    : mine_(mine),
      theirs_(std::move(theirs)),
      their_id_(their_id),
      writer_(*mine.writer_to(their_id)),
      inbound_(*theirs_.queue_to(id_towards(my_id, their_id))),
      reader_(inbound_),
      borrower_(theirs_.layout(), process_in(their_id)),
      their_bell_(theirs_.layout().bell) {
  if (single_copy) inbound_.reads_private_memory = borrower_.may_read_private_memory();
}

ShmLink::~ShmLink() {
  mine_.remove(their_id_);
  Segment::reclaim();
}

std::unique_ptr<Stream> ShmLink::control_stream() const {
  return std::make_unique<ShmStream>(writer_.queue().control, inbound_.control, theirs_);
}

Region ShmLink::acquire(std::size_t bytes) {
  const int slot = mine_.take_slot(bytes);
  return slot < 0 ? Region() : Region{mine_.slot(slot), slot, mine_.hold(slot)};
}

void ShmLink::find_elsewhere(const Queue::Cell& cell, Message& message) {
  const MailboxLayout& sender = theirs_.layout();
  const int slot = cell.slot;
  if (slot < 0 && message.header.kind == Kind::loan) {
    std::memcpy(message.small.data(), &cell.body[sizeof(Header)], sizeof(Loan));
  } else if (slot < 0 || slot >= sender.slot_count || message.header.length > sender.slot_bytes) {
    message.flaw = Flaw::damaged;
  } else {
    if (borrower_.map_new_heap()) inbound_.reads_heap = true;
    message.region = {theirs_.slot(slot), slot};
  }
}

bool ShmLink::release(const Message& message) {
  if (message.header.kind == Kind::loan)
    return borrower_.still_stands(loan_in(message), communicator_of(message.header.channel));
  if (message.region.slot < 0) return true;
  read_fence();
  const bool evicted = inbound_.evicted.load(std::memory_order_relaxed);
  reader_.give_back(message.region.slot);
  their_bell_.ring();
  return !evicted;
}

LinkState ShmLink::poll() { return {0, theirs_.layout().dry.load(std::memory_order_relaxed), {}}; }

bool ShmLink::can_lend(const std::byte* data, bool summed) const {
  const Heap& heap = Heap::instance();
  if (!heap.is_shared(data)) return !summed && writer_.queue().reads_private_memory;
  // The neighbour maps the heap when it next finds a slot of ours. Until then, or if it cannot, we
  // copy.
  if (mine_.layout().heap != heap.id()) mine_.layout().heap = heap.id();
  return writer_.queue().reads_heap;
}

void ShmLink::describe_loan(const std::byte* data, std::byte* description) const {
  const Heap& heap = Heap::instance();
  const bool shared = heap.is_shared(data);
  const Loan loan{shared ? 1U : 0U,
                  shared ? heap.offset_of(data) : reinterpret_cast<std::uintptr_t>(data),
                  mine_.layout().revocations};
  std::memcpy(description, &loan, sizeof loan);
}

const std::byte* ShmLink::fetch(const Message& loan, std::byte* spare) const {
  const Loan where = loan_in(loan);
  if (where.in_heap != 0) return borrower_.find(where, loan.header.length);
  return spare != nullptr && borrower_.read(where, spare, loan.header.length) ? spare : nullptr;
}

}  // namespace ringlet
