#include "collectives/api/failure_scope.hpp"

#include "collectives/runtime/runtime.hpp"

namespace ringlet {

Communicator FailureScope::tie(Communicator part, const Communicator& whole) {
  if (!part) return part;
  const std::lock_guard lock(data_mutex);
  if (whole) whole.context_->tie(part.context_);
  return part;
}

void FailureScope::fail_whole(Communicator& whole, const Communicator& part, const Error& error) {
  if (error.code() != ErrorCode::aborted || !error.ranks().empty()) {
    const std::vector<int> parent_ranks = part.parent_ranks();
    std::vector<int> ranks = error.ranks();
    for (int& rank : ranks) rank = parent_ranks.at(rank);
    const std::lock_guard lock(data_mutex);
    if (whole) whole.context_->fail({error.code(), error.what(), ranks});
  }
  whole.run(barrier());  // The whole has failed on some rank, so this ends with that error.
  throw Error(error);
}

}  // namespace ringlet
