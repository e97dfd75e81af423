// One rank's part in a series of agreements, as a state machine with no clock and no I/O.
//
// The lowest rank that is not lost coordinates. The others send it their votes, it proposes an
// outcome, and it decides once all present ranks, which must be a quorum, have accepted. That takes
// 4 hops and 5 messages a rank. As in Paxos, a new coordinator proposes again the latest outcome
// that any voter has accepted. Declaring a rank lost serves as Paxos's promise: we never accept a
// proposal from that rank again.
//
// Every message is the sender's whole state, so messages may be reordered or repeated. Any rank may
// be suspected wrongly. Two quorums then still share a rank, provided that no rank counts as dead a
// rank that had expelled it. Liveness guarantees that.
#pragma once

#include <compare>
#include <span>

#include "collectives/control/lost_ranks.hpp"

namespace ringlet {

enum class Vote : std::uint8_t {
  none,  ///< Between agreements.
  yes,
  no,
  shrink,
  gone,  ///< The rank takes no further part.
};

struct Outcome {
  bool verdict = true;   ///< All that go on voted yes.
  bool shrinks = false;  ///< One of them voted to shrink.
  std::vector<int> lost = {};

  bool operator==(const Outcome&) const = default;
  static void fields(auto& self, auto& visit) { visit(self.verdict, self.shrinks, self.lost); }
};

/// Numbers a proposal. A coordinator makes a new one whenever it loses a rank.
struct Ballot {
  int coordinator = -1;
  int losses = 0;
  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 takes the implied 0 for a pointer.
  auto operator<=>(const Ballot&) const = default;
};

struct VoteState {
  std::uint64_t serial = 0;   ///< Grows with every change.
  std::uint64_t decided = 0;  ///< The number of agreements so far.
  Outcome last;
  std::vector<Loss> losses;
  int coordinator = 0;
  Vote vote = Vote::none;
  Ballot ballot;  ///< The ballot of the accepted proposal, if any.
  Outcome proposal;

  bool is_voting() const { return vote != Vote::none && vote != Vote::gone; }
  static void fields(auto& self, auto& visit) {
    visit(self.serial, self.decided, self.last, self.losses, self.coordinator, self.vote,
          self.ballot, self.proposal);
  }
};

class Agreement {
 public:
  /// `gone` is the status given to a rank that votes Vote::gone. `majority_only` is as in
  /// LostRanks.
  Agreement(int rank, int size, bool majority_only = false, PeerStatus gone = PeerStatus::dead)
      : rank_(rank), gone_(gone), lost_ranks_(size, majority_only) {}

  /// Begins the next agreement, which is over once vote_state().is_voting() is false.
  void vote(Vote vote);
  /// Records an agreement without running the protocol, when every rank is known to have voted yes.
  /// The protocol could give no other verdict then.
  void pass();
  void leave();

  /// Records a loss. False if it was already known.
  bool lose(const Loss& loss);
  /// Takes in the losses that another rank knows. False if either has lost the other.
  bool hear(int from, std::span<const Loss> losses);
  void receive(int from, const VoteState& theirs);

  /// Acts on the votes, losses and messages so far. Returns the ranks to send vote_state() to.
  std::vector<int> advance();

  const VoteState& vote_state() const { return mine_; }
  const LostRanks& lost_ranks() const { return lost_ranks_; }
  /// The ranks that this one cannot decide without, and must lose if they fail.
  std::vector<int> awaited() const;
  bool has_voted(int rank) const { return vote_state_of(rank) != nullptr; }

 private:
  void catch_up();
  void follow();
  void coordinate();
  void propose(std::span<const VoteState* const> voters);
  void decide(Outcome outcome);
  /// Null unless that rank has voted in the current agreement.
  const VoteState* vote_state_of(int rank) const;

  int rank_;
  PeerStatus gone_;
  LostRanks lost_ranks_;
  VoteState mine_;
  bool inherited_ = false;  // The proposal is an earlier coordinator's, and may have been decided.
  bool news_ = false;
  std::uint64_t serial_sent_ = 0;
  std::map<int, VoteState> vote_states_;  // The latest of each rank.
  std::vector<int> to_refuse_;            // Lost ranks that have yet to learn it.
};

}  // namespace ringlet
