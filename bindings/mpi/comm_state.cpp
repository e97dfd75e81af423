// An MPI communicator gets its Ringlet communicator at its first collective, as a subset of the
// job's.
//
// That takes far longer than MPI_Comm_dup, so a freed Ringlet communicator is kept as a spare.
// Ranks free communicators at different times, so they vote on whether to reuse a spare.
#include "bindings/mpi/comm_state.hpp"

#include <mutex>
#include <numeric>
#include <random>

#include "bindings/mpi/job.hpp"

namespace ringlet::mpi {
namespace {

struct Spare {
  std::uint64_t id = 0;
  std::vector<int> members;
  std::string name;
  Communicator communicator;
};

constexpr std::size_t kMostSpares = 8;
std::mutex spares_mutex;
auto& spares = *new std::vector<Spare>;  // Never destroyed, since a program may free as it exits.

/// Takes the matching spare with the lowest id, so that ranks with the same spares pick the same.
Spare take_spare(const std::vector<int>& members, const std::string& name) {
  const std::lock_guard lock(spares_mutex);
  auto best = spares.end();
  for (auto spare = spares.begin(); spare != spares.end(); ++spare) {
    const bool fits = spare->members == members && spare->name == name;
    if (fits && (best == spares.end() || spare->id < best->id)) best = spare;
  }
  if (best == spares.end()) return {};
  Spare taken = std::move(*best);
  spares.erase(best);
  return taken;
}

/// The members' ranks in MPI_COMM_WORLD. Empty if some members belong to another MPI job, or if
/// Ringlet has not started.
std::vector<int> members_of(MPI_Comm comm, int size) {
  if (!job().root) return {};
  std::vector<int> ranks(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  std::vector<int> members = ranks;
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Group world = MPI_GROUP_NULL;
  PMPI_Comm_group(comm, &group);
  PMPI_Comm_group(MPI_COMM_WORLD, &world);
  if (group != world) PMPI_Group_translate_ranks(group, size, ranks.data(), world, members.data());
  PMPI_Group_free(&group);
  PMPI_Group_free(&world);
  return std::ranges::count(members, MPI_UNDEFINED) == 0 ? members : std::vector<int>();
}

std::string name_of_comm(MPI_Comm comm) {
  std::array<char, MPI_MAX_OBJECT_NAME> name{};
  int length = 0;
  PMPI_Comm_get_name(comm, name.data(), &length);
  return length > 0 ? name.data() : "an MPI communicator";
}

std::int64_t random_number() {
  std::random_device device;
  return std::uniform_int_distribution<std::int64_t>(2)(device);
}

}  // namespace

MpiCommState::~MpiCommState() {
  if (!communicator || members_.empty() || route != Route::taken) return;
  const std::lock_guard lock(spares_mutex);
  if (spares.size() == kMostSpares) spares.erase(spares.begin());
  spares.push_back({made_as_, std::move(members_), std::move(name_), std::move(communicator)});
}

Route MpiCommState::prepare(bool may_wait, bool is_on_device) {
  if (is_on_device) warn_of_device();
  if (!may_wait && minds_devices) return Route::device;
  if (!communicator) {
    if (!may_wait && id == 0) return Route::not_set_up;
    members_ = members_of(comm, size);
    name_ = name_of_comm(comm);
    made_as_ = id;
    if (may_wait) {
      route = agree_on_communicator(is_on_device);
    } else {
      communicator = job().root.subset(members_, id, name_);
    }
  }
  if (route != Route::taken || !minds_devices) return route;
  communicator.run(allreduce(&is_on_device, &is_on_device, 1, DataType::boolean, Op::logical_or));
  return is_on_device ? Route::device : Route::taken;
}

Route MpiCommState::agree_on_communicator(bool is_on_device) {
  Spare spare = take_spare(members_, name_);
  // The maxima of a number and of its complement together show whether all ranks gave the same.
  const auto offer = static_cast<std::int64_t>(spare.id);
  std::array<std::int64_t, 6> votes = {offer,
                                       ~offer,
                                       id == 0 ? random_number() : 0,
                                       members_.empty(),
                                       is_on_device || minds_devices,
                                       hides_waits || has_own_waits()};
  if (PMPI_Allreduce(MPI_IN_PLACE, votes.data(), votes.size(), MPI_INT64_T, MPI_MAX, comm) !=
      MPI_SUCCESS) {
    return Route::revoked;
  }
  const auto [greatest, complement, new_id, has_stranger, has_device, has_tool] = votes;
  hides_waits = has_tool != 0;
  minds_devices = has_device != 0;
  if (has_stranger != 0) {
    members_.clear();
    communicator = connect(comm, name_);
    return communicator ? Route::taken : Route::not_started;
  }
  if (id == 0) id = new_id;
  const bool is_unanimous = greatest == ~complement;
  // If the ranks' spares differ, the next vote can be unanimous only once they are gone.
  while (!is_unanimous && take_spare(members_, name_).id != 0) {
  }
  const bool reuses = is_unanimous && spare.id != 0;
  made_as_ = reuses ? spare.id : id;
  communicator = reuses ? std::move(spare.communicator) : job().root.subset(members_, id, name_);
  return Route::taken;
}

int MpiCommState::raise(const std::exception& error) noexcept {
  members_.clear();
  const std::string_view what = error.what();
#ifdef MPIX_ERR_REVOKED
  if (what.ends_with(kRevoked) && comm != MPI_COMM_NULL) {
    PMPI_Comm_call_errhandler(comm, MPIX_ERR_REVOKED);
    return MPIX_ERR_REVOKED;
  }
#endif
  static const int code = [] {
    int added = MPI_ERR_OTHER;
    PMPI_Add_error_code(MPI_ERR_OTHER, &added);
    return added;
  }();
  // Without the abort, the other ranks would wait for this call, or match it with our next one.
  if (communicator) communicator.abort(what);
  PMPI_Add_error_string(code, std::string(what.substr(0, MPI_MAX_ERROR_STRING - 1)).c_str());
  warn(what);  // A fatal handler may not print it.
  PMPI_Comm_call_errhandler(comm != MPI_COMM_NULL ? comm : MPI_COMM_WORLD, code);
  return code;
}

}  // namespace ringlet::mpi
