// The part of a communicator that outlives its failure: it finds lost ranks, tells the others, and
// runs the agreement. The control lock guards it.
#pragma once

#include "collectives/control/agreement.hpp"
#include "collectives/control/liveness.hpp"

namespace ringlet {

/// An Error on its way to the other ranks, with the losses known so far.
struct Failure {
  ErrorCode code{};
  std::string text;  ///< Empty if the losses are the cause. Each rank then names its own call.
  std::vector<int> ranks;  ///< Without a text, the losses that began the failure.
  std::vector<Loss> losses = {};
  static void fields(auto& self, auto& visit) {
    visit(self.code, self.text, self.ranks, self.losses);
  }
};

class Recovery {
 public:
  Recovery(const Members& members, const Settings& settings, Contacts& contacts)
      : members(members),
        settings_(settings),
        contacts_(contacts),
        agreement_(members.rank, members.size, settings.majority_only,
                   settings.for_team ? PeerStatus::unreachable : PeerStatus::dead),
        liveness_(members, agreement_.lost_ranks(), settings, contacts) {}

  /// These two forward to Liveness.
  bool has_met_the_nearest() const { return liveness_.has_met_the_nearest(); }
  void excuse(int rank) { liveness_.excuse(rank); }
  /// Says which ranks the calls have long been waiting for.
  void await(std::vector<int> ranks) { awaited_ = std::move(ranks); }

  /// `passed` is the real time since the last tick, which is long if the process was stopped.
  void tick(Duration passed);
  void take_in(const Contact& from, const Letter& letter);
  /// The first failure stands. `advance` passes it on, and again after each further loss.
  void fail(Failure failure) {
    if (!failure_) failure_ = std::move(failure);
  }
  /// Sends the failures and votes that the other methods have made due.
  void advance();

  /// These three forward to Agreement.
  void vote(Vote vote);
  void pass() { agreement_.pass(); }
  void leave() { agreement_.leave(); }
  const VoteState& vote_state() const { return agreement_.vote_state(); }
  const LostRanks& lost_ranks() const { return agreement_.lost_ranks(); }

  const std::optional<Failure>& failure() const { return failure_; }
  /// The failure, which there must be, as this rank reports it.
  Error error() const;
  /// "rank 2 (host1) died; rank 3 (host1) died".
  std::string describe_losses(std::span<const int> ranks) const;

  const Members& members;
  std::optional<Duration> own_timeout;  ///< Overrides Settings::timeout.
  bool has_told_group = false;          ///< The failure has been reported to the group as news.

 private:
  void judge_vote(Duration now);
  void spread();

  const Settings& settings_;
  Contacts& contacts_;
  Agreement agreement_;
  Liveness liveness_;
  std::vector<int> awaited_;
  std::optional<Failure> failure_;
  bool has_spread_ = false;
  std::map<int, Duration> awaited_since_;
  std::optional<Duration> outnumbered_since_;
  // When this process woke from a stop so long that others may have expelled it.
  std::optional<Duration> woke_;
};

}  // namespace ringlet
