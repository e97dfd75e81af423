#include "shm/loan.hpp"

#include <sys/uio.h>

#include "shm/heap.hpp"

namespace ringlet {

void revoke_loans(MailboxLayout& mine, std::uint64_t key) {
  const std::uint64_t count = mine.revocations.load();
  mine.revoked[count % mine.revoked.size()].store(key);
  mine.revocations.store(count + 1);
  full_fence();  // Before the program writes to the memory.
}

bool Borrower::map_new_heap() {
  if (lender_.heap == 0 || std::exchange(tried_heap_, true)) return false;
  heap_ = Segment::open(lender_.heap, Heap::kBytes);
  return heap_ != nullptr;
}

const std::byte* Borrower::find(const Loan& loan, std::size_t bytes) const {
  return heap_ && loan.address <= Heap::kBytes - bytes ? heap_->data() + loan.address : nullptr;
}

// The same system call also reads the lender's id, to detect a pid that has been reused or that
// names another process in this container.
bool Borrower::read(const Loan& loan, std::byte* into, std::size_t bytes) const {
  std::uint64_t id = 0;
  const iovec here[] = {{into, bytes}, {&id, sizeof id}};
  const iovec there[] = {{reinterpret_cast<void*>(loan.address), bytes},
                         {reinterpret_cast<void*>(lender_.address_of_id), sizeof id}};
  return process_vm_readv(lender_.pid, here, 2, there, 2, 0) ==
             static_cast<ssize_t>(bytes + sizeof id) &&
         id == lender_id_;
}

bool Borrower::still_stands(const Loan& loan, std::uint64_t key) const {
  full_fence();  // After the reading.
  const std::size_t kept = lender_.revoked.size();
  const std::uint64_t count = lender_.revocations.load();
  for (std::uint64_t i = loan.revocations; i < count && i < loan.revocations + kept; ++i) {
    if (lender_.revoked[i % kept].load() == key) return false;
  }
  return lender_.revocations.load() - loan.revocations < kept;
}

}  // namespace ringlet
