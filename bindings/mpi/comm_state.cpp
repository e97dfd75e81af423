#include "bindings/mpi/comm_state.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>

#include "bindings/mpi/codec.hpp"

namespace ringlet::mpi {
namespace {

// Written when an MpiCommState is deleted, since MPI may reuse its communicator's handle. The
// program orders that before the handle's next use, so it publishes nothing.
std::atomic<std::uint64_t> deletions = 1;
// Written once Ringlet could not start. A hint: the ranks still agree for each communicator.
std::atomic<bool> given_up = false;

struct Recent {
  MPI_Comm comm;
  MpiCommState* state;
  std::uint64_t deletions_then;
  bool is_for(MPI_Comm other) const {
    return comm == other && deletions_then == deletions.load(std::memory_order_relaxed);
  }
};
thread_local std::array<Recent, 2> recent;

/// The communicators that this thread is freeing. An attribute's callback may free another.
struct Freeing {
  MPI_Comm comm;
  const Freeing* outer;
};
thread_local const Freeing* freeing = nullptr;

// While a communicator is freed, its attributes' callbacks may make collective calls, which MPI
// must run itself. Our MpiCommState may be gone on one rank and not yet on another. A new one would
// never be deleted, and would serve the handle's next owner.
int free_by(int (*release)(MPI_Comm*), MPI_Comm* comm) {
  if (comm == nullptr) return release(comm);
  const Freeing mine{*comm, freeing};
  freeing = &mine;
  recent = {};
  const int code = release(comm);
  freeing = mine.outer;
  return code;
}

int attribute_key() {
  static const int key = [] {
    const auto on_delete = [](MPI_Comm /*comm*/, int /*key*/, void* state, void* /*extra*/) {
      deletions.fetch_add(1, std::memory_order_relaxed);
      delete static_cast<MpiCommState*>(state);
      return MPI_SUCCESS;
    };
    int made = MPI_KEYVAL_INVALID;
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &made, nullptr);
    return made;
  }();
  return key;
}

/// Asking after a request that never ends advances the program's own sends and receives. A probe
/// would not do: it may match, and on a communicator of one process MPICH looks no further.
void advance_mpi() {
  static const auto endless = [] {
    MPI_Request request = MPI_REQUEST_NULL;
    PMPI_Grequest_start([](void*, MPI_Status*) { return MPI_SUCCESS; },
                        [](void*) { return MPI_SUCCESS; }, [](void*, int) { return MPI_SUCCESS; },
                        nullptr, &request);
    return request;
  }();
  int done = 0;
  PMPI_Request_get_status(endless, &done, MPI_STATUS_IGNORE);
}

Communicator connect(MPI_Comm comm, int rank, int size) {
  std::array<char, MPI_MAX_OBJECT_NAME> name{};
  int length = 0;
  PMPI_Comm_get_name(comm, name.data(), &length);
  // A rank may wait at a barrier for hours, or sit in a debugger.
  const Options options{length > 0 ? name.data() : "an MPI communicator", {}, {}, advance_mpi};
  const auto all_gather = [comm](const void* mine, void* all, std::size_t bytes) {
    const int count = static_cast<int>(bytes);
    if (PMPI_Allgather(mine, count, MPI_BYTE, all, count, MPI_BYTE, comm) != MPI_SUCCESS) {
      throw Error(ErrorCode::startup, "MPI_Allgather failed");
    }
  };
  return init(rank, size, AllGather(all_gather), options);
}

/// Whether the step worked on all ranks. The first rank where it did not gives the one warning.
template <class Step>
bool all_can(MPI_Comm comm, int rank, Step step) {
  constexpr int kWarned = -1;
  int mine = given_up ? kWarned : INT_MAX;
  std::string problem;
  try {
    if (mine != kWarned) step();
  } catch (const std::exception& error) {
    mine = rank;
    problem = error.what();
  }
  int first = kWarned;
  PMPI_Allreduce(&mine, &first, 1, MPI_INT, MPI_MIN, comm);
  if (first == rank) warn("MPI runs its own collectives, since Ringlet cannot start: " + problem);
  if (first != INT_MAX) given_up = true;
  return first == INT_MAX;
}

Route start(MPI_Comm comm, MpiCommState& state) {
  int inter = 0;
  PMPI_Comm_test_inter(comm, &inter);
  if (inter != 0) return Route::intercommunicator;
  PMPI_Comm_rank(comm, &state.rank);
  PMPI_Comm_size(comm, &state.size);
  if (state.size == 1) return Route::one_rank;
  // First alone, so that a rank that cannot even begin leaves nobody waiting in an exchange.
  const auto try_alone = [] {
    chosen_codec();
    trim_memory();  // It starts the runtime. An init of one rank would also name the job.
  };
  const auto join = [&] { state.communicator = connect(comm, state.rank, state.size); };
  return all_can(comm, state.rank, try_alone) && all_can(comm, state.rank, join)
             ? Route::taken
             : Route::not_started;
}

bool is_our_mpi() {
#ifdef OPEN_MPI
  static const bool ours = [] {
    std::string text(std::size_t{1} << 16, '\0');  // Another MPI's limit is not ours.
    int length = 0;
    PMPI_Get_library_version(text.data(), &length);
    const bool foreign =
        text.starts_with("MPICH") || text.starts_with("Intel") || text.starts_with("MVAPICH");
    if (foreign)
      warn("libringlet_mpi.so was built for Open MPI, so this MPI runs its own collectives");
    return !foreign;
  }();
  return ours;
#else
  return true;
#endif
}

[[gnu::noinline]] MpiCommState& look_up(MPI_Comm comm) {
  static MpiCommState unusable{Route::bad_argument, 0, 0, {}};
  if (comm == MPI_COMM_NULL || !mpi_is_usable()) return unusable;
  static MpiCommState dying{Route::being_freed, 0, 0, {}};
  for (const Freeing* entry = freeing; entry != nullptr; entry = entry->outer) {
    if (entry->comm == comm) return dying;
  }
  MpiCommState* state = nullptr;
  int found = 0;
  if (PMPI_Comm_get_attr(comm, attribute_key(), &state, &found) != MPI_SUCCESS) return unusable;
  if (found == 0) {
    auto made = std::make_unique<MpiCommState>();
    made->route = start(comm, *made);
    state = made.release();
    PMPI_Comm_set_attr(comm, attribute_key(), state);
  }
  recent = {Recent{comm, state, deletions.load(std::memory_order_relaxed)}, recent[0]};
  return *state;
}

}  // namespace

MpiCommState& state_of(MPI_Comm comm) {
  for (const Recent& entry : recent) {
    if (entry.is_for(comm)) return *entry.state;
  }
  return look_up(comm);
}

bool mpi_is_usable() {
  int initialised = 0;
  int finalised = 0;
  PMPI_Initialized(&initialised);
  PMPI_Finalized(&finalised);
  return initialised != 0 && finalised == 0 && is_our_mpi();
}

int raise(MPI_Comm comm, const std::exception& error) noexcept {
  static const int code = [] {
    int added = MPI_ERR_OTHER;
    PMPI_Add_error_code(MPI_ERR_OTHER, &added);
    return added;
  }();
  // Else the other ranks would wait for this call, or take the next one for it.
  for (const Recent& entry : recent) {
    if (entry.is_for(comm) && entry.state->communicator)
      entry.state->communicator.abort(error.what());
  }
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  std::string_view(error.what()).copy(text.data(), text.size() - 1);
  PMPI_Add_error_string(code, text.data());
  warn(error.what());  // A fatal handler may not print it.
  PMPI_Comm_call_errhandler(comm, code);
  return code;
}

}  // namespace ringlet::mpi

extern "C" int MPI_Comm_free(MPI_Comm* comm) { return ringlet::mpi::free_by(PMPI_Comm_free, comm); }

extern "C" int MPI_Comm_disconnect(MPI_Comm* comm) {
  return ringlet::mpi::free_by(PMPI_Comm_disconnect, comm);
}
