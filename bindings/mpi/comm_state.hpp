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

  /// Whether a call on host memory can skip `prepare`.
  bool is_ready() const {
    return route == Route::taken && communicator && !minds_devices && !hides_waits;
  }
  /// Collective; call it before each call. It makes the Ringlet communicator if there is none yet,
  /// and returns the same route on all ranks. It sends nothing unless `may_wait`.
  ///
  /// If `minds_devices`, the ranks ask each other whether any buffer is on a device. A non-blocking
  /// call cannot wait for that answer, so it goes to MPI. Otherwise they ask only at the first
  /// call, and set `minds_devices` if it had such a buffer. One that turns up later is copied
  /// through host memory.
  Route prepare(bool may_wait, bool is_on_device);
  /// Aborts the communicator on all ranks, passes the failure to MPI's error handler, and returns
  /// its code.
  int raise(const std::exception& error) noexcept;

  Route route;                    ///< The same on all ranks.
  MPI_Comm comm = MPI_COMM_NULL;  ///< Null once it is freed.
  int rank = 0;
  int size = 0;
  /// The same on all ranks, and different from the id of their other communicators. Zero until the
  /// ranks have agreed on one.
  std::uint64_t id = 0;
  std::uint64_t children = 0;  ///< How many communicators have been made from it.
  bool minds_devices = false;  ///< The ranks ask each other about device memory before each call.
  bool hides_waits = false;    ///< See Job::hides_waits.
  Communicator communicator;

 private:
  Route agree_on_communicator(bool is_on_device);

  // A later MPI communicator with these members and this name may reuse our Ringlet communicator.
  // `members_` is empty if none may.
  std::vector<int> members_;
  std::string name_;
  std::uint64_t made_as_ = 0;
};

/// Finds or makes the state, and sends no message. The state lasts until `comm` is freed.
MpiCommState& state_of(MPI_Comm comm);

/// The reason with which a communicator is aborted when the program revokes it.
inline constexpr std::string_view kRevoked = "the MPI communicator was revoked";

}  // namespace ringlet::mpi
