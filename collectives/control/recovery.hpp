// The part of a communicator that outlives its failure: it finds lost ranks, tells the others, and
// runs the agreement over the control path.
#pragma once

#include "collectives/control/agreement.hpp"
#include "collectives/control/liveness.hpp"

namespace ringlet {

/// An Error on its way to the other ranks, with the losses known so far.
struct Failure {
  ErrorCode code{};
  std::string text;
  std::vector<int> ranks;
  std::vector<Loss> losses;
  static void fields(auto& self, auto& visit) {
    visit(self.code, self.text, self.ranks, self.losses);
  }
};

class Recovery {
 public:
  Recovery(const Members& members, const Settings& settings, const Transport& transport)
      : members_(members),
        settings_(settings),
        agreement_(members.rank, members.size),
        liveness_(members, agreement_.lost_ranks(), settings, transport) {}

  /// As Liveness's.
  bool has_met_the_nearest() const { return liveness_.has_met_the_nearest(); }
  void inherit(const Recovery& parent) { liveness_.inherit(parent.liveness_); }
  void excuse(int rank) { liveness_.excuse(rank); }

  /// Call it every tick, with the ranks that calls wait for.
  void tick(std::vector<int> awaited, Duration now);
  void on_vote_state(int rank, const VoteState& theirs);
  /// False if it comes from a rank that is not to be believed.
  bool on_failure(int rank, const Failure& theirs);

  /// Makes `advance` pass the failure on, now and after each further loss.
  void fail(const Error& error);
  /// Sends what all else has made due. True if there was any.
  bool advance();

  /// As Agreement's.
  void vote(Vote vote);
  void pass() { agreement_.pass(); }
  void leave() { agreement_.leave(); }
  const VoteState& vote_state() const { return agreement_.vote_state(); }
  const LostRanks& lost_ranks() const { return agreement_.lost_ranks(); }

  const std::optional<Failure>& failure() const { return failure_; }
  /// "rank 2 (host1) died; rank 3 (host1) died".
  std::string describe_losses() const;

 private:
  void judge_vote(Duration now);
  void spread();
  void recall(int rank);

  const Members& members_;
  const Settings& settings_;
  Agreement agreement_;
  Liveness liveness_;
  std::optional<Failure> failure_;
  bool spread_ = false;
  std::map<int, Duration> awaited_since_;
  std::optional<Duration> outnumbered_since_;
};

}  // namespace ringlet
