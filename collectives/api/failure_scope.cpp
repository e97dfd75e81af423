#include "collectives/api/failure_scope.hpp"

#include "collectives/runtime/runtime.hpp"

// A part cannot name its whole's ranks. So when the whole fails, the part gets `aborted` with no
// rank, which tells its other members to ask the whole.

namespace ringlet {

Communicator FailureScope::tie(Communicator part, const Communicator& whole) {
  if (!part) return part;
  const auto lock = whole.context_->runtime().lock();
  whole.context_->tie(part.context_);
  return part;
}

void FailureScope::fail_whole(Communicator& whole, const Communicator& part, const Error& error) {
  if (error.code() != ErrorCode::aborted || !error.ranks().empty()) {
    const std::vector<int> parent_ranks = part.parent_ranks();
    std::vector<int> ranks = error.ranks();
    for (int& rank : ranks) rank = parent_ranks.at(rank);
    const auto lock = whole.context_->runtime().lock();
    whole.context_->give_up({error.code(), error.what(), ranks});
  }
  whole.run(barrier());  // The whole has failed on some rank, so this ends with that error.
  throw Error(error);
}

void Context::tie(const std::shared_ptr<Context>& part) {
  std::erase_if(tied_, [](const std::weak_ptr<Context>& old) { return old.expired(); });
  tied_.push_back(part);
  if (failure_) fail_tied();
}

void Context::fail_tied() {
  for (const std::weak_ptr<Context>& tied : std::exchange(tied_, {})) {
    const std::shared_ptr<Context> part = tied.lock();
    if (!part || part->closing_) continue;
    if (part->members_.size != members_.size || !std::ranges::is_sorted(part->parent_ranks_)) {
      part->give_up({ErrorCode::aborted, failure_->what()});
    } else if (recovery_.vote_state().losses.empty()) {  // A duplicate finds a loss by itself.
      part->give_up(*failure_);
    }
    runtime_.publish();
  }
}

}  // namespace ringlet
