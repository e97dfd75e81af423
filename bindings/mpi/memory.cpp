// MPI_Alloc_mem gives shared buffers, which neighbours read in place.
#include <mutex>
#include <set>

#include "bindings/mpi/comm_state.hpp"

namespace {

// Smaller ones would be copied anyway, and would each take whole pages.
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

}  // namespace

extern "C" {

int MPI_Alloc_mem(MPI_Aint bytes, MPI_Info hints, void* result) {
  if (bytes >= kSmallestShared && hints == MPI_INFO_NULL && result != nullptr) {
    try {
      const std::lock_guard lock(buffers().mutex);
      *static_cast<void**>(result) = *buffers().ours.insert(ringlet::allocate(bytes)).first;
      return MPI_SUCCESS;
    } catch (const std::exception&) {  // MPI has the right error for it.
    }
  }
  return PMPI_Alloc_mem(bytes, hints, result);
}

int MPI_Free_mem(void* buffer) {
  if (const std::lock_guard lock(buffers().mutex); buffers().ours.erase(buffer) > 0) {
    ringlet::deallocate(buffer);
    return MPI_SUCCESS;
  }
  return PMPI_Free_mem(buffer);
}

}  // extern "C"
