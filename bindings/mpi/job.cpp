#include "bindings/mpi/job.hpp"

#include <dlfcn.h>

#include <atomic>
#include <climits>

#include "bindings/mpi/operation.hpp"

namespace ringlet::mpi {
namespace {

// Written once Ringlet could not start. A hint: the ranks still agree for each communicator.
std::atomic<bool> given_up = false;

/// Runs `step`, and returns whether it worked on all ranks. Only the lowest rank where it failed
/// prints a warning.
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

/// A program that uses ULFM relies on MPI's own errors and recovery when a rank dies.
bool is_fault_tolerant() {
  const auto* in_open_mpi = static_cast<const bool*>(dlsym(RTLD_DEFAULT, "ompi_ftmpi_enabled"));
  const char* in_mpich = std::getenv("MPIR_CVAR_ENABLE_FT");
  return (in_open_mpi != nullptr && *in_open_mpi) ||
         (in_mpich != nullptr && as_word(in_mpich) != "0");
}

/// Whether MPI calls may carry GPU buffers. A GPU-aware MPI loads the driver in MPI_Init. The
/// program may have loaded it too, so we also ask the MPI, if it has a function for that.
bool may_use_gpu() {
  const auto is_loaded = [](const char* name) {
    return dlopen(name, RTLD_LAZY | RTLD_NOLOAD) != nullptr;
  };
  const auto denies = [](const char* name) {
    const auto supports = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, name));
    return supports != nullptr && supports() == 0;
  };
  return (is_loaded("libcuda.so.1") && !denies("MPIX_Query_cuda_support")) ||
         (is_loaded("libhsa-runtime64.so.1") &&
          !(denies("MPIX_Query_rocm_support") || denies("MPIX_Query_hip_support"))) ||
         (is_loaded("libze_intel_gpu.so.1") && !denies("MPIX_Query_ze_support"));
}

void take_first_vote(std::span<int> votes) {
  MPI_Request request = MPI_REQUEST_NULL;
  PMPI_Iallreduce(MPI_IN_PLACE, votes.data(), static_cast<int>(votes.size()), MPI_INT, MPI_MAX,
                  MPI_COMM_WORLD, &request);
  int done = 0;
  for (const double start = PMPI_Wtime(); done == 0 && PMPI_Wtime() < start + 30;)
    PMPI_Test(&request, &done, MPI_STATUS_IGNORE);
  if (done == 0)
    warn(
        "MPI_Init still waits for other ranks; every rank needs the drop-in, and its build for "
        "this MPI");
  PMPI_Wait(&request, MPI_STATUS_IGNORE);
}

int start_mpi(const Entry& entry, Words& words) {
  static bool has_started = false;  // A Fortran function may call the C one.
  const int code = Invocation(entry, words).pass_on();
  if (code != MPI_SUCCESS || std::exchange(has_started, true)) return code;
  int rank = 0;
  int size = 0;
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  PMPI_Comm_size(MPI_COMM_WORLD, &size);
  if (is_fault_tolerant()) {  // The launcher turns that on for all ranks.
    job().route = Route::fault_tolerant;
    if (rank == 0) warn("MPI runs its own collectives, since its fault tolerance is on");
    return code;
  }
  std::array votes = {may_use_gpu() ? 1 : 0, wants_report() ? size - rank : 0,
                      has_own_waits() ? 1 : 0};
  take_first_vote(votes);
  job().hides_waits = votes[2] != 0;
  job().minds_devices = votes[0] != 0;
  if (votes[1] > 0) report_at(size - votes[1]);
  if (size == 1) return code;
  job().root = connect(MPI_COMM_WORLD, "mpi");
  if (!job().root) job().route = Route::not_started;
  return code;
}

// Communicators stay open until the process exits, since MPI_Finalize runs the program's attribute
// callbacks, which may still make collective calls.
int end_mpi(const Entry& entry, Words& words) {
  if (mpi_is_running()) {
    report_calls();
    free_idle_requests();
  }
  return Invocation(entry, words).pass_on();
}

}  // namespace

Job& job() {
  static Job& instance = *new Job;
  return instance;
}

bool mpi_is_running() {
  int initialised = 0;
  int finalised = 0;
  PMPI_Initialized(&initialised);
  PMPI_Finalized(&finalised);
  return initialised != 0 && finalised == 0;
}

bool has_own_waits() {
  static const bool has = [] {
    const auto library_of = [](const std::string& name) {
      Dl_info info{};
      dladdr(dlsym(RTLD_DEFAULT, name.c_str()), &info);
      return info.dli_fbase;
    };
    const void* const ours = library_of("mpix_barrier_init_f08_");  // No tool wraps this one.
    return std::ranges::any_of(request_functions(), [&](const Served& row) {
      const std::string name(row.name);
      return library_of("MPI_" + (static_cast<char>(std::toupper(name[0])) + name.substr(1))) !=
                 ours ||
             library_of("mpi_" + name + "_") != ours;
    });
  }();
  return has;
}

Communicator connect(MPI_Comm comm, const std::string& name) {
  int rank = 0;
  int size = 0;
  PMPI_Comm_rank(comm, &rank);
  PMPI_Comm_size(comm, &size);
  // Each rank first starts alone, so that one that fails leaves nobody waiting in an exchange.
  const auto try_alone = [] {
    chosen_codec();
    trim_memory();  // It starts the runtime. An init of one rank would also name the job.
  };
  const AllGather all_gather = [comm](const void* mine, void* all, std::size_t bytes) {
    const int count = static_cast<int>(bytes);
    if (PMPI_Allgather(mine, count, MPI_BYTE, all, count, MPI_BYTE, comm) != MPI_SUCCESS)
      throw Error(ErrorCode::startup, "MPI_Allgather failed");
  };
  Communicator made;
  // No timeouts: a rank may wait at a barrier for hours, or sit in a debugger.
  const auto join = [&] { made = init(rank, size, all_gather, {name, {}, {}, advance_mpi}); };
  if (!all_can(comm, rank, try_alone) || !all_can(comm, rank, join)) return {};
  return made;
}

void warn_of_device() {
  static std::atomic<bool> warned = false;
  if (!job().minds_devices && !warned.exchange(true))
    warn("a buffer is not in host memory, so it goes to MPI, which must support its device");
}

std::span<const Served> job_functions() {
  // The numbers of arguments are Fortran's.
  static constexpr Served kTable[] = {
      {"init", 0, start_mpi}, {"init_thread", 2, start_mpi}, {"finalize", 0, end_mpi}};
  return kTable;
}

}  // namespace ringlet::mpi
