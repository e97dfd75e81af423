// Lets a neighbour read a process's own memory, so that a message needs no copy into a slot.
#pragma once

#include "shm/mailbox.hpp"

namespace ringlet {

/// Says where a message's bytes lie in the lender's memory. The Loan is sent instead of the bytes.
struct Loan {
  std::uint64_t in_heap;      ///< Zero if the bytes are in private memory.
  std::uint64_t address;      ///< In a heap, the offset.
  std::uint64_t revocations;  ///< The lender's count so far.
};

/// Takes back all that was lent under a key, which is never used again. The memory may then change.
void revoke_loans(MailboxLayout& mine, std::uint64_t key);

/// Reads one neighbour's loans.
class Borrower {
 public:
  Borrower(const MailboxLayout& lender, std::uint64_t lender_id)
      : lender_(lender), lender_id_(lender_id) {}

  /// Whether the kernel lets us read the lender's private memory. Containers often do not.
  bool may_read_private_memory() const { return read({}, nullptr, 0); }
  /// Tries once to map the lender's heap, as soon as it has one. True if that has just worked.
  bool map_new_heap();
  /// The bytes of a loan from the lender's heap. Null if there is no such place.
  const std::byte* find(const Loan& loan, std::size_t bytes) const;
  /// Copies a loan of private memory.
  bool read(const Loan& loan, std::byte* into, std::size_t bytes) const;
  /// Call this after reading a loan. If false, the loan was revoked and the bytes read are invalid.
  bool still_stands(const Loan& loan, std::uint64_t key) const;

 private:
  const MailboxLayout& lender_;
  std::uint64_t lender_id_;
  bool tried_heap_ = false;
  std::unique_ptr<Segment> heap_;
};

}  // namespace ringlet
