// Keeps this process in an epoch of its team, and commits changes of state so that no two epochs
// disagree about one.
//
// The epoch's communicator is its *view*. A view comes from a meeting, or from the shrink of a view
// that has failed. Its processes exchange cards, and quorum.hpp decides whether it may become an
// epoch.
//
// A change is applied only after a barrier has shown that all processes of the epoch hold it. If
// the barrier fails, the cards show whether any process may have applied it. The next epoch then
// commits it again, or else drops it. Each answer to a program is such a change, which keeps the
// processes of a slice in step.
#pragma once

#include "team/membership/site.hpp"

namespace ringlet::team {

/// The layer above, whose state the changes apply to.
class Follower {
 public:
  virtual ~Follower() = default;
  /// Fills in `has_state` and `is_active`.
  virtual void describe(Card& card) const = 0;
  /// The change that was held will not be applied.
  virtual void drop_change() = 0;
  /// The team has applied changes that this process has not.
  virtual void fall_behind(bool is_another_job) = 0;
};

/// For the team thread.
class Epochs {
 public:
  Epochs(Site& site, Follower& follower) : site_(site), follower_(follower) {}

  /// Returns once this process is in an epoch. False if it has left instead.
  bool enter();
  // Each of these ends the epoch. `enter` comes next.
  /// Call only after the view has failed.
  void shrink();
  void move_to(Communicator grown) { view_ = std::move(grown); }
  void drop_out() { view_ = {}; }

  /// Collective. If it throws, the change may be applied later, inside `enter`.
  void commit(std::function<void()> change);

  Communicator& view() { return view_; }
  /// The epoch's cards by rank, without their `past`.
  const std::vector<Card>& cards() const { return cards_; }
  const Charter& charter() const { return card_.charter; }
  bool has_commits() const { return card_.past.progress.commits > 0; }

 private:
  bool form();
  std::vector<Card> exchange_cards();
  void leave_out(std::span<const Card> cards, std::span<const Slice> staying);
  void attempt(std::span<const Card> cards, Slice own, Past past);
  void finish_commit();
  void apply();
  void announce(std::vector<Card> cards);
  void note_dead(MemberId member);

  Site& site_;
  Follower& follower_;
  Card card_ = site_.setup.card;
  Communicator view_;
  std::vector<Card> cards_;  // Of the last epoch that it has formed.
  // The processes of the last epoch attempted, with their generations.
  std::map<ProcessId, MemberId> partners_;
  std::set<MemberId> left_;
  std::function<void()> change_;
};

}  // namespace ringlet::team
