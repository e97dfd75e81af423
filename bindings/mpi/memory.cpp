// MPI_Alloc_mem gives shared buffers, which neighbours read in place.
#include <ringlet/ringlet.hpp>

#include <mutex>
#include <set>

#include "bindings/mpi/invocation.hpp"

namespace ringlet::mpi {
namespace {

// Smaller buffers would be copied anyway, and would each take whole pages.
constexpr MPI_Aint kSmallestShared = 64 << 10;

struct Buffers {
  std::mutex mutex;
  std::set<void*> ours;
};

// Never destroyed: a program may free its memory while it exits.
Buffers& buffers() {
  static auto* const instance = new Buffers;
  return *instance;
}

int allocate_memory(const Entry& entry, Words& words) {
  Invocation in(entry, words, false, true);
  const MPI_Aint bytes = in.count();
  const bool has_hints = (MPI_Info)words[1] != MPI_INFO_NULL;
  auto* const result = reinterpret_cast<void**>(words[2]);
  if (bytes >= kSmallestShared && !has_hints && result != nullptr) {
    try {
      const std::lock_guard lock(buffers().mutex);
      *result = *buffers().ours.insert(allocate(bytes)).first;
      return MPI_SUCCESS;
    } catch (const std::exception&) {  // MPI has the right error for it.
    }
  }
  return in.pass_on();
}

int free_memory(const Entry& entry, Words& words) {
  Invocation in(entry, words);
  void* const buffer = in.pointer();
  if (const std::lock_guard lock(buffers().mutex); buffers().ours.erase(buffer) > 0) {
    deallocate(buffer);
    return MPI_SUCCESS;
  }
  return in.pass_on();
}

}  // namespace

std::span<const Served> memory_functions() {
  static constexpr Served kTable[] = {{"alloc_mem", 3, allocate_memory},
                                      {"free_mem", 1, free_memory}};
  return kTable;
}

}  // namespace ringlet::mpi
