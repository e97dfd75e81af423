#include "bindings/mpi/operation.hpp"

#include <atomic>
#include <mutex>
#include <unordered_map>

namespace ringlet::mpi {
namespace {

struct Operations {
  std::mutex mutex;
  std::unordered_map<MPI_Request, Operation> all;
  std::vector<Operation*> idle;         // They keep their requests for the next call.
  std::atomic<std::size_t> in_use = 0;  // Written under the mutex.
};
Operations& operations = *new Operations;  // Never destroyed: a program may wait as it exits.

Operation& take_operation() {
  const std::lock_guard lock(operations.mutex);
  if (operations.idle.empty()) {
    MPI_Request handle = MPI_REQUEST_NULL;
    if (PMPI_Recv_init(nullptr, 0, MPI_BYTE, 0, 0, MPI_COMM_SELF, &handle) != MPI_SUCCESS)
      throw Error(ErrorCode::system, "MPI has no request left");
    operations.idle.push_back(&operations.all[handle]);
    operations.idle.back()->handle = handle;
  }
  Operation& operation = *operations.idle.back();
  operations.idle.pop_back();
  operations.in_use.store(operations.all.size() - operations.idle.size(),
                          std::memory_order_relaxed);
  return operation;
}

MPI_Request generalised_request() {
  const auto describe = [](void* /*state*/, MPI_Status* status) {
    status->MPI_SOURCE = MPI_ANY_SOURCE;
    status->MPI_TAG = MPI_ANY_TAG;
    PMPI_Status_set_elements(status, MPI_BYTE, 0);
    return PMPI_Status_set_cancelled(status, 0);
  };
  MPI_Request request = MPI_REQUEST_NULL;
  PMPI_Grequest_start(
      describe, [](void*) { return +MPI_SUCCESS; }, [](void*, int) { return +MPI_SUCCESS; },
      nullptr, &request);
  return request;
}

}  // namespace

Operation* Operation::find(MPI_Request request) {
  const std::lock_guard lock(operations.mutex);
  const auto found = operations.all.find(request);
  return found == operations.all.end() ? nullptr : &found->second;
}

bool Operation::any_exists() { return operations.in_use.load(std::memory_order_relaxed) > 0; }

void Operation::start() {
  if (is_active || !persistent)
    throw Error(ErrorCode::invalid_argument,
                "MPI_Start needs a persistent request that is inactive");
  transfer_->load();
  request_ = persistent->start();
  is_active = true;
}

bool Operation::poll(bool waits) {
  if (has_ended_) return true;
  try {
    using std::chrono::nanoseconds;
    if (!request_.wait_for(waits ? nanoseconds::max() : nanoseconds::zero())) return false;
    if (transfer_) transfer_->store();
  } catch (const std::exception& error) {
    error_.emplace(ErrorCode::aborted, error.what());
  }
  request_.detach();
  return has_ended_ = true;
}

MPI_Request Operation::stand_in() {
  if (stand_in_ == MPI_REQUEST_NULL) PMPI_Grequest_complete(stand_in_ = generalised_request());
  return stand_in_;
}

int Operation::complete(bool mpi_took_stand_in) {
  if (stand_in_ != MPI_REQUEST_NULL && !mpi_took_stand_in) PMPI_Request_free(&stand_in_);
  stand_in_ = MPI_REQUEST_NULL;
  is_active = has_ended_ = false;
  return error_ ? state->raise(*std::exchange(error_, std::nullopt)) : MPI_SUCCESS;
}

void Operation::release() {
  persistent.reset();
  transfer_.reset();
  Communicator own;  // These end outside the lock.
  std::shared_ptr<MpiCommState> last_state;
  const std::lock_guard lock(operations.mutex);
  std::swap(own, own_);
  last_state.swap(state);
  operations.idle.push_back(this);
  operations.in_use.store(operations.all.size() - operations.idle.size(),
                          std::memory_order_relaxed);
}

MPI_Request make_request(MpiCommState& state, const Call& call, std::unique_ptr<Transfer> transfer,
                         Form form) {
  Operation& operation = take_operation();
  try {
    if (transfer) transfer->keep_types();
    operation.transfer_ = std::move(transfer);
    if (form == Form::persistent) {
      Communicator own = state.communicator.duplicate();
      operation.persistent = own.prepare(call);
      const std::lock_guard lock(operations.mutex);
      operation.own_ = std::move(own);
      operation.state = state.shared_from_this();
    } else {
      operation.state = state.shared_from_this();
      if (operation.transfer_) operation.transfer_->load();
      operation.request_ = state.communicator.start(call);
      operation.is_active = true;
    }
  } catch (...) {
    operation.release();
    throw;
  }
  return operation.handle;
}

void revoke_persistent_requests(const MpiCommState& state) {
  const std::lock_guard lock(operations.mutex);
  for (auto& [handle, operation] : operations.all) {
    if (operation.own_ && operation.state.get() == &state) operation.own_.abort(kRevoked);
  }
}

void free_idle_requests() {
  const std::lock_guard lock(operations.mutex);
  for (const Operation* operation : std::exchange(operations.idle, {})) {
    MPI_Request handle = operation->handle;
    operations.all.erase(handle);
    PMPI_Request_free(&handle);
  }
}

MPI_Request endless_request() {
  static const auto endless = generalised_request();
  return endless;
}

// MPI_Iprobe would not do: it may match a message and return early, and on a communicator of one
// process MPICH makes no further progress.
void advance_mpi() {
  int done = 0;
  PMPI_Request_get_status(endless_request(), &done, MPI_STATUS_IGNORE);
}

}  // namespace ringlet::mpi
