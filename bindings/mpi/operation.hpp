// A non-blocking or persistent collective, behind the request that the program holds.
//
// That request is a real MPI request, so it converts to Fortran and never clashes with another
// handle. It is a persistent receive that is never started, so MPI sees it as inactive.
#pragma once

#include "bindings/mpi/transfer.hpp"

namespace ringlet::mpi {

/// The thread that holds the request may use it.
class Operation {
 public:
  /// Null if the request is MPI's own. Any thread may call.
  static Operation* find(MPI_Request request);
  /// Whether the program holds any request of ours.
  static bool any_exists();

  void start();
  /// Whether the call has ended. It stores the result, or keeps the error for `complete`.
  bool poll(bool waits);
  /// For a call that has ended: a completed MPI request to show to MPI in its place.
  MPI_Request stand_in();
  /// For a call that has ended: raises its error, if any, and returns the error code.
  int complete(bool mpi_took_stand_in);
  /// Takes the request back from the program, for reuse by a later call.
  void release();

  MPI_Request handle = MPI_REQUEST_NULL;
  bool is_active = false;
  std::shared_ptr<MpiCommState> state;
  std::optional<Persistent> persistent;

 private:
  friend MPI_Request make_request(MpiCommState&, const Call&, std::unique_ptr<Transfer>, Form);
  friend void revoke_persistent_requests(const MpiCommState&);

  std::unique_ptr<Transfer> transfer_;
  Communicator own_;  // Ranks may start persistent calls in different orders, so each has its own.
  Request request_;
  bool has_ended_ = false;
  std::optional<Error> error_;
  MPI_Request stand_in_ = MPI_REQUEST_NULL;
};

/// Starts a non-blocking call, or prepares a persistent one. A plain call has no transfer.
MPI_Request make_request(MpiCommState& state, const Call& call, std::unique_ptr<Transfer> transfer,
                         Form form);
void revoke_persistent_requests(const MpiCommState& state);
/// MPICH objects to requests that are left at MPI_Finalize.
void free_idle_requests();

/// One of MPI's requests that never ends.
MPI_Request endless_request();
/// Advances the program's own sends and receives.
void advance_mpi();

}  // namespace ringlet::mpi
