// What Ringlet keeps for an MPI communicator, as an attribute of it.
#pragma once

#include <mpi.h>
#include <ringlet/ringlet.hpp>

#include "bindings/mpi/report.hpp"

namespace ringlet::mpi {

/// The thread that makes collective calls on the MPI communicator may use it.
struct MpiCommState : std::enable_shared_from_this<MpiCommState> {
  explicit MpiCommState(Route route) : route(route) {}
  MpiCommState(const MpiCommState&) = delete;
  MpiCommState& operator=(const MpiCommState&) = delete;
  ~MpiCommState();

  /// Whether a call on host memory can run with no more ado.
  bool is_ready() const {
    return route == Route::taken && communicator && !minds_devices && !hides_waits;
  }
  /// Collective, before a call. It makes the communicator if there is none yet, and gives all ranks
  /// the same answer. Unless it may wait, it sends nothing.
  Route prepare(bool may_wait, bool is_on_device);
  /// Aborts the communicator on all ranks, passes the failure to MPI's error handler, and returns
  /// its code.
  int raise(const std::exception& error) noexcept;

  Route route;                    ///< The same on all ranks.
  MPI_Comm comm = MPI_COMM_NULL;  ///< Null once it is freed.
  int rank = 0;
  int size = 0;
  /// The same on all ranks, and unlike that of any other communicator of them. Zero if they have
  /// yet to agree on one.
  std::uint64_t id = 0;
  std::uint64_t children = 0;  ///< How many communicators have been made from it.
  bool minds_devices = false;  ///< The ranks ask each other about device memory before each call.
  bool hides_waits = false;    ///< As the job's.
  Communicator communicator;

 private:
  Route agree_on_communicator(bool is_on_device);

  // What a later MPI communicator must have to take this one's over. Empty if none may.
  std::vector<int> members_;
  std::string name_;
  std::uint64_t made_as_ = 0;
};

/// It sends nothing. The state lasts until the MPI communicator is freed.
MpiCommState& state_of(MPI_Comm comm);

/// The reason with which a communicator is aborted when the program revokes it.
inline constexpr std::string_view kRevoked = "the MPI communicator was revoked";

}  // namespace ringlet::mpi
