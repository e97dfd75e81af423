#include "collectives/control/recovery.hpp"

namespace ringlet {
namespace {

// For a proof of death, which another rank may have, to arrive and restore the quorum.
constexpr Duration kTimeForProofs{500};

}  // namespace

void Recovery::tick(std::vector<int> awaited, Duration now) {
  using Phase = Liveness::Phase;
  if (vote_state().vote == Vote::gone) return;
  for (const int rank : agreement_.awaited()) awaited.push_back(rank);
  const Phase phase = vote_state().is_voting() ? Phase::voting
                      : failure_               ? Phase::failed
                                               : Phase::healthy;
  for (const Loss& loss : liveness_.look(awaited, phase, now)) agreement_.lose(loss);
  if (vote_state().is_voting()) judge_vote(now);
}

void Recovery::judge_vote(Duration now) {
  for (const int rank : agreement_.awaited()) {
    const Duration since = awaited_since_.try_emplace(rank, now).first->second;
    if (settings_.timeout.count() > 0 && now - since > settings_.timeout &&
        !agreement_.has_voted(rank))
      agreement_.lose({rank, PeerStatus::unreachable});
  }
  if (lost_ranks().has_quorum()) return outnumbered_since_.reset();
  if (!outnumbered_since_) outnumbered_since_ = now;
  if (now - *outnumbered_since_ > kTimeForProofs) leave();
}

void Recovery::vote(Vote vote) {
  awaited_since_.clear();
  outnumbered_since_.reset();
  agreement_.vote(vote);
}

// Another communicator may have given it up since the last tick.
void Recovery::recall(int rank) { agreement_.lose({rank, members_.peer(rank).expelled_as()}); }

void Recovery::on_vote_state(int rank, const VoteState& theirs) {
  recall(rank);
  agreement_.receive(rank, theirs);
}

bool Recovery::on_failure(int rank, const Failure& theirs) {
  recall(rank);
  return agreement_.hear(rank, theirs.losses) || lost_ranks().status(rank) == PeerStatus::dead;
}

void Recovery::fail(const Error& error) {
  failure_ = {error.code(), error.what(), error.ranks(), {}};
}

bool Recovery::advance() {
  // As the lower of two ranks it would have a quorum, but the other has been told that it has none.
  if (vote_state().is_voting() && lost_ranks().count(PeerStatus::present) == 1 &&
      lost_ranks().count(PeerStatus::dead) < members_.size - 1 && liveness_.was_away()) {
    leave();
  }
  const std::vector<int> audience = agreement_.advance();
  if (failure_ && (!spread_ || failure_->losses != vote_state().losses)) spread();
  for (const int rank : audience) members_.notify(rank, Notice::vote_state, vote_state());
  return !audience.empty();
}

// Every rank passes news on to those at distances 1, 2, 4 and so on, so it takes few hops.
void Recovery::spread() {
  failure_->losses = vote_state().losses;
  for (const Loss& loss : failure_->losses) {
    if (loss.status != PeerStatus::dead) members_.peer(loss.rank).expel(loss.status);
  }
  const std::vector<int> present = lost_ranks().present();
  const std::size_t count = present.size();
  const std::size_t me = std::ranges::find(present, members_.rank) - present.begin();
  std::vector<bool> chosen(members_.size);
  // Those that may be waiting for this rank are told of the failure at once.
  if (!std::exchange(spread_, true)) chosen = members_.partners;
  for (std::size_t distance = 1; distance < count; distance *= 2) {
    chosen[present[(me + distance) % count]] = true;
    chosen[present[(me + count - distance) % count]] = true;
  }
  for (const int rank : present) {
    if (chosen[rank] && rank != members_.rank) members_.notify(rank, Notice::failure, *failure_);
  }
}

std::string Recovery::describe_losses() const {
  constexpr std::size_t kMostNamed = 4;
  const std::vector<Loss>& losses = vote_state().losses;
  std::vector<std::string> parts;
  for (const Loss& loss : std::span(losses).first(std::min(losses.size(), kMostNamed))) {
    parts.push_back(members_.describe(loss.rank) + " " + liveness_.explain(loss));
  }
  if (losses.size() > kMostNamed)
    parts.push_back(fmt::format("{} more are lost", losses.size() - kMostNamed));
  return fmt::format("{}", fmt::join(parts, "; "));
}

}  // namespace ringlet
