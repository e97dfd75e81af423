#include "collectives/control/recovery.hpp"

namespace ringlet {
namespace {

// How long a rank without a quorum waits before it gives up. Another rank may hold a proof of death
// that restores the quorum.
constexpr Duration kTimeForProofs{500};

}  // namespace

void Recovery::tick(Duration passed) {
  using Phase = Liveness::Phase;
  if (vote_state().vote == Vote::gone) return;
  const Duration now = contacts_.state().now;
  const Duration patience = settings_.peer_timeout;
  if (woke_ && !failure_ && now - *woke_ > 2 * patience) woke_.reset();
  if (patience.count() > 0 && passed > patience) woke_ = now;

  std::vector<int> awaited = agreement_.awaited();
  if (!failure_) awaited.insert(awaited.end(), awaited_.begin(), awaited_.end());
  const Phase phase = vote_state().is_voting() ? Phase::voting
                      : failure_               ? Phase::failed
                                               : Phase::healthy;
  for (const Loss& loss : liveness_.look(awaited, phase)) agreement_.lose(loss);
  if (vote_state().is_voting()) judge_vote(now);
  if (!contacts_.shortage().empty() && members.uses_network) {
    fail({ErrorCode::system,
          fmt::format("\"{}\": {} cannot connect: {}", members.name, members.describe(members.rank),
                      contacts_.shortage()),
          {members.rank}});
  }
}

void Recovery::judge_vote(Duration now) {
  const Duration timeout = own_timeout.value_or(settings_.timeout);
  for (const int rank : agreement_.awaited()) {
    const Duration since = awaited_since_.try_emplace(rank, now).first->second;
    if (timeout.count() > 0 && now - since > timeout && !agreement_.has_voted(rank))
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

void Recovery::take_in(const Contact& from, const Letter& letter) {
  const int rank = members.rank_of(from.id);
  if (rank < 0) return;
  // Another communicator may have expelled the sender since the last tick.
  agreement_.lose({rank, from.expelled_as});
  // A rank that has expelled us may have listed other losses before. Those may be ranks that were
  // stopped with us, and we must not expel them on its word.
  const auto is_outdated = [&](const std::vector<Loss>& losses) {
    return from.expelled_us_at() && !losses.empty() &&
           std::ranges::count(losses, members.rank, &Loss::rank) == 0;
  };
  if (letter.signal == Signal::vote_state) {
    const auto state = unpack<VoteState>(letter.body);
    if (!is_outdated(state.losses)) agreement_.receive(rank, state);
    return;
  }
  auto theirs = unpack<Failure>(letter.body);
  // A damaged letter still fails the communicator, but its code and ranks must be valid ones.
  std::erase_if(theirs.ranks, [&](int named) { return named < 0 || named >= members.size; });
  if (theirs.code < ErrorCode::invalid_argument || theirs.code > ErrorCode::outcome_unknown)
    theirs.code = ErrorCode::system;
  if (is_outdated(theirs.losses)) return;
  if (agreement_.hear(rank, theirs.losses) || lost_ranks().status(rank) == PeerStatus::dead)
    fail(std::move(theirs));
}

void Recovery::advance() {
  // A rank that was stopped and expelled must not go on alone when it wakes. The lower of two ranks
  // would otherwise have a quorum.
  if (woke_ && vote_state().is_voting() && lost_ranks().count(PeerStatus::present) == 1 &&
      lost_ranks().count(PeerStatus::dead) < members.size - 1) {
    leave();
  }
  const std::vector<int> audience = agreement_.advance();
  if (!failure_ && !vote_state().losses.empty())
    fail({ErrorCode::peer_lost, {}, lost_ranks().lost()});
  if (failure_ && (!has_spread_ || failure_->losses != vote_state().losses)) spread();
  for (const int rank : audience)
    liveness_.contact(rank).send(Signal::vote_state, members.id, pack(vote_state()));
}

// Expels the lost ranks before any vote mentions them, and passes the failure on to the nearest
// ranks, which do the same.
void Recovery::spread() {
  has_spread_ = true;
  failure_->losses = vote_state().losses;
  std::vector<std::pair<Contact*, PeerStatus>> living;
  for (const auto& [rank, status] : failure_->losses) {
    if (status != PeerStatus::dead) living.emplace_back(&liveness_.contact(rank), status);
  }
  contacts_.expel(living);
  const std::vector<int> present = lost_ranks().present();
  const auto me = static_cast<int>(std::ranges::find(present, members.rank) - present.begin());
  for (const int position : nearest_in_ring(me, static_cast<int>(present.size())))
    liveness_.contact(present[position]).send(Signal::failure, members.id, pack(*failure_));
}

// Only the losses that began the failure are at fault. Other ranks may have left because of it.
Error Recovery::error() const {
  if (!failure_->text.empty()) return {failure_->code, failure_->text, failure_->ranks};
  std::vector<int> ranks = failure_->ranks;
  std::erase_if(ranks, [&](int rank) { return lost_ranks().is_present(rank); });
  if (ranks.empty()) ranks = lost_ranks().lost();
  return {failure_->code, describe_losses(ranks), ranks};
}

std::string Recovery::describe_losses(std::span<const int> ranks) const {
  constexpr std::size_t kMostNamed = 4;
  std::vector<std::string> parts;
  for (const int rank : ranks.first(std::min(ranks.size(), kMostNamed))) {
    parts.push_back(members.describe(rank) + " " +
                    liveness_.explain({rank, lost_ranks().status(rank)}));
  }
  if (ranks.size() > kMostNamed)
    parts.push_back(fmt::format("{} more are lost", ranks.size() - kMostNamed));
  return fmt::format("{}", fmt::join(parts, "; "));
}

}  // namespace ringlet
