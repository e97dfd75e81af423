#include "collectives/control/agreement.hpp"

#include <utility>

namespace ringlet {
namespace {

bool includes(std::span<const Loss> losses, int rank) {
  return std::ranges::find(losses, rank, &Loss::rank) != losses.end();
}

}  // namespace

void Agreement::vote(Vote vote) {
  if (mine_.vote == Vote::gone) return;
  mine_.vote = vote;
  ++mine_.serial;
}

void Agreement::pass() { decide({}); }

void Agreement::leave() { vote(Vote::gone); }

bool Agreement::lose(const Loss& loss) {
  if (loss.rank == rank_ || !lost_ranks_.lose(loss)) return false;
  mine_.losses = lost_ranks_.losses();
  mine_.coordinator = lost_ranks_.lowest();
  ++mine_.serial;
  return true;
}

// What the other side of a partition thinks of this side must not spread here.
bool Agreement::hear(int from, std::span<const Loss> losses) {
  if (includes(losses, rank_)) lose({from, PeerStatus::silent});
  if (!lost_ranks_.is_present(from)) return false;
  for (const Loss& loss : losses) lose(loss);
  return true;
}

void Agreement::receive(int from, const VoteState& theirs) {
  news_ = true;
  if (hear(from, theirs.losses)) {
    VoteState& known = vote_states_[from];
    if (theirs.serial > known.serial) known = theirs;
  } else if (theirs.is_voting() && !includes(theirs.losses, rank_)) {
    to_refuse_.push_back(from);
  }
}

std::vector<int> Agreement::advance() {
  if (!std::exchange(news_, false) && serial_sent_ == mine_.serial) return {};
  if (mine_.is_voting()) catch_up();
  if (mine_.is_voting()) mine_.coordinator == rank_ ? coordinate() : follow();

  std::vector<int> audience = std::exchange(to_refuse_, {});
  if (std::exchange(serial_sent_, mine_.serial) != mine_.serial) {
    for (const int rank : awaited()) audience.push_back(rank);
  }
  std::erase_if(vote_states_, [&](const auto& entry) {
    const auto& [rank, theirs] = entry;
    const bool waits_in_vain =
        theirs.is_voting() && (theirs.decided < mine_.decided || mine_.vote == Vote::gone);
    if (waits_in_vain) audience.push_back(rank);
    return waits_in_vain;
  });
  return audience;
}

// Adopts the outcome of a rank that has already decided. A rank that has not lost us needs our
// vote, so it is at most one agreement ahead.
void Agreement::catch_up() {
  for (const auto& [rank, theirs] : vote_states_) {
    if (theirs.decided > mine_.decided) return decide(theirs.last);
  }
  for (const auto& [rank, theirs] : vote_states_) {
    if (theirs.vote == Vote::gone) lose({rank, gone_});
  }
}

void Agreement::follow() {
  const VoteState* leader = vote_state_of(mine_.coordinator);
  if (leader == nullptr || leader->ballot.coordinator != mine_.coordinator ||
      leader->ballot <= mine_.ballot) {
    return;
  }
  mine_.ballot = leader->ballot;
  mine_.proposal = leader->proposal;
  ++mine_.serial;
}

void Agreement::coordinate() {
  if (!lost_ranks_.has_quorum()) return;
  std::vector<const VoteState*> voters;
  for (const int rank : lost_ranks_.present()) {
    voters.push_back(vote_state_of(rank));
    if (voters.back() == nullptr || voters.back()->coordinator != rank_) return;
  }
  const Ballot ballot{rank_, static_cast<int>(mine_.losses.size())};
  if (mine_.ballot != ballot) {
    propose(voters);
    mine_.ballot = ballot;
    ++mine_.serial;
  }
  if (std::ranges::all_of(voters, [&](const VoteState* voter) { return voter->ballot == ballot; }))
    decide(mine_.proposal);
}

void Agreement::propose(std::span<const VoteState* const> voters) {
  if (mine_.ballot.coordinator != rank_) {
    const VoteState* latest = std::ranges::max(voters, {}, &VoteState::ballot);
    inherited_ = latest->ballot != Ballot{};
    mine_.proposal = latest->proposal;
  }
  if (inherited_) return;
  const auto count = [&](Vote vote) { return std::ranges::count(voters, vote, &VoteState::vote); };
  mine_.proposal = {count(Vote::yes) == std::ssize(voters), count(Vote::shrink) > 0,
                    lost_ranks_.lost()};
}

void Agreement::decide(Outcome outcome) {
  mine_.last = std::move(outcome);
  ++mine_.decided;
  mine_.ballot = {};
  mine_.proposal = {};
  vote(Vote::none);
}

std::vector<int> Agreement::awaited() const {
  if (!mine_.is_voting()) return {};
  if (mine_.coordinator != rank_) return {mine_.coordinator};
  std::vector<int> others = lost_ranks_.present();
  std::erase(others, rank_);
  return others;
}

const VoteState* Agreement::vote_state_of(int rank) const {
  if (rank == rank_) return &mine_;
  const auto found = vote_states_.find(rank);
  const bool votes = found != vote_states_.end() && found->second.is_voting() &&
                     found->second.decided == mine_.decided;
  return votes ? &found->second : nullptr;
}

}  // namespace ringlet
