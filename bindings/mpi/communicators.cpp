// Tracks MPI communicators from their creation until they are freed.
//
// A non-blocking call may be a communicator's first, and must not wait for the other ranks. So a
// new communicator's id is derived from its parent's, which needs no message.
#include <atomic>

#include "base/hash.hpp"
#include "bindings/mpi/job.hpp"
#include "bindings/mpi/operation.hpp"

namespace ringlet::mpi {
namespace {

// Invalidates the threads' `recent` caches. It is incremented when a communicator is freed, since
// MPI may reuse the handle. The program orders that before the handle's next use, so relaxed
// accesses are enough.
std::atomic<std::uint64_t> deletions = 1;

struct Recent {
  MPI_Comm comm;
  MpiCommState* state;
  std::uint64_t deletions_then;
};
thread_local std::array<Recent, 2> recent;

/// The communicators that this thread is freeing. An attribute's callback may free another.
struct Freeing {
  MPI_Comm comm;
  const Freeing* outer;
};
thread_local const Freeing* freeing = nullptr;

using Attribute = std::shared_ptr<MpiCommState>;  // Requests may outlast the communicator.

int attribute_key() {
  static const int key = [] {
    const auto on_delete = [](MPI_Comm /*comm*/, int /*key*/, void* value, void* /*extra*/) {
      deletions.fetch_add(1, std::memory_order_relaxed);
      const std::unique_ptr<Attribute> attribute(static_cast<Attribute*>(value));
      (*attribute)->comm = MPI_COMM_NULL;
      return +MPI_SUCCESS;
    };
    int made = MPI_KEYVAL_INVALID;
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &made, nullptr);
    return made;
  }();
  return key;
}

Attribute new_state(MPI_Comm comm) {
  auto state = std::make_shared<MpiCommState>(Route::taken);
  int is_inter = 0;
  PMPI_Comm_test_inter(comm, &is_inter);
  PMPI_Comm_rank(comm, &state->rank);
  PMPI_Comm_size(comm, &state->size);
  state->comm = comm;
  state->minds_devices = job().minds_devices;
  state->hides_waits = job().hides_waits;
  if (comm == MPI_COMM_WORLD && job().root) state->id = 1;
  if (comm == MPI_COMM_WORLD || job().route == Route::fault_tolerant) state->route = job().route;
  if (state->size == 1) state->route = Route::one_rank;
  if (is_inter != 0) state->route = Route::intercommunicator;
  return state;
}

[[gnu::noinline]] MpiCommState& look_up(MPI_Comm comm) {
  static auto& unusable = *new MpiCommState(Route::bad_argument);
  static auto& dying = *new MpiCommState(Route::being_freed);
  if (comm == MPI_COMM_NULL || !mpi_is_running()) return unusable;
  for (const Freeing* entry = freeing; entry != nullptr; entry = entry->outer) {
    if (entry->comm == comm) return dying;
  }
  Attribute* attribute = nullptr;
  int found = 0;
  if (PMPI_Comm_get_attr(comm, attribute_key(), &attribute, &found) != MPI_SUCCESS) return unusable;
  if (found == 0) PMPI_Comm_set_attr(comm, attribute_key(), attribute = new auto(new_state(comm)));
  recent = {Recent{comm, attribute->get(), deletions.load(std::memory_order_relaxed)}, recent[0]};
  return **attribute;
}

/// Serves the constructors that all ranks of the parent call, and therefore call in one order.
int make_child(const Entry& entry, Words& words) {
  Invocation in(entry, words);
  const auto comm = in.handle<MPI_Comm>();
  const int code = in.pass_on();
  if (code != MPI_SUCCESS) return code;
  MpiCommState& parent = state_of(comm);
  const bool has_not_started = parent.route == Route::not_started;
  if (parent.id == 0 && !has_not_started) return code;
  const std::uint64_t id = mix(parent.id, ++parent.children) | 1;
  if (MpiCommState& child = state_of(in.last<MPI_Comm>()[0]); child.route == Route::taken) {
    child.id = has_not_started ? 0 : id;
    if (has_not_started) child.route = Route::not_started;
  }
  return code;
}

// While a communicator is freed, its attributes' callbacks may make collective calls. These go to
// MPI, because our state may already be gone on some ranks. A new state would never be deleted, and
// would be found by the next communicator that gets this handle.
int free_comm(const Entry& entry, Words& words) {
  Invocation in(entry, words);
  const auto comm = in.handles<MPI_Comm>();
  if (!comm) return in.pass_on();
  const Freeing mine{comm[0], freeing};
  freeing = &mine;
  recent = {};
  const int code = in.pass_on();
  freeing = mine.outer;
  return code;
}

/// Ends the calls that other ranks are making with Ringlet, as MPI ends its own.
int revoke(const Entry& entry, Words& words) {
  Invocation in(entry, words);
  MpiCommState& state = state_of(in.handle<MPI_Comm>());
  const int code = in.pass_on();
  if (code != MPI_SUCCESS || state.route != Route::taken) return code;
  try {
    state.prepare(false, false);
    if (state.communicator) state.communicator.abort(kRevoked);
    revoke_persistent_requests(state);
  } catch (const std::exception& error) {
    warn(error.what());
  }
  // If there is a Ringlet communicator, later calls stay with it and fail there. MPICH's own might
  // succeed on this rank, and so not match the other ranks' calls.
  if (!state.communicator) state.route = Route::revoked;
  return code;
}

}  // namespace

MpiCommState& state_of(MPI_Comm comm) {
  for (const Recent& entry : recent) {
    if (entry.comm == comm && entry.deletions_then == deletions.load(std::memory_order_relaxed))
      return *entry.state;
  }
  return look_up(comm);
}

std::span<const Served> communicator_functions() {
  static constexpr Served kTable[] = {
      {"comm_dup", 2, make_child},          {"comm_dup_with_info", 3, make_child},
      {"comm_create", 3, make_child},       {"comm_split", 4, make_child},
      {"comm_split_type", 5, make_child},   {"cart_create", 6, make_child},
      {"cart_sub", 3, make_child},          {"graph_create", 6, make_child},
      {"dist_graph_create", 9, make_child}, {"dist_graph_create_adjacent", 10, make_child},
      {"comm_free", 1, free_comm},          {"comm_disconnect", 1, free_comm},
      {"comm_revoke", 1, revoke},
  };
  return kTable;
}

}  // namespace ringlet::mpi
