// Decides the team's next action from the notes of all processes. It has no clock and no I/O.
#pragma once

#include "team/rounds/note.hpp"

namespace ringlet::team {

enum class Action : std::uint8_t {
  none,
  grow,
  finish_growing,
  ask_for_offers,
  refuse,
  start,
  recount,
  answer,  ///< Answers the programs that need no round.
  round,
  copy,
};

class Situation {
 public:
  /// A member that trains.
  struct Member {
    bool is_attached() const { return note.terms != 0; }
    bool follows() const { return note.pieces > 0; }
    bool is_whole() const { return follows() && note.pieces == note.all_pieces; }

    Note note;  ///< What holds for all its processes.
    int first_rank = 0;
    int processes = 0;
    std::string name;
    bool offers_differ = false;  ///< `offer_turn` is then the earliest.
  };
  Situation(const Situation&) = delete;
  Situation& operator=(const Situation&) = delete;
  using Test = bool (Situation::*)(const Member&) const;

  /// The cards and the notes are by rank.
  Situation(std::span<const Card> cards, std::vector<Note> notes, bool has_started);

  Action action() const;
  const std::vector<Note>& notes() const { return notes_; }
  const std::vector<Member>& members() const { return members_; }
  std::vector<const Member*> all_that(Test test) const;
  /// Null for a witness.
  const Member* member_at(int rank) const;
  int sponsor() const;
  /// Whether at least half of the awaited members have reached the round, which starts its
  /// deadline.
  bool has_quorum() const;

  // Starting.
  bool must_offer(const Member& member) const;
  bool is_refused(const Member& member) const;
  /// The member whose terms count.
  const Member& reference() const { return *reference_; }
  /// The member whose offer replaces the team's state, or null.
  const Member* leader() const { return leader_; }
  /// Whether the job has started at turn zero, and has had no round yet.
  bool has_only_begun() const { return fresh_ != nullptr && fresh_->note.turn == 0; }
  bool offers(const Member& member) const;
  /// Whether the member's offer is the state that the team has after the start.
  bool offers_the_same(const Member& member) const;

  // Rounds.
  bool follows(const Member& member) const { return member.follows(); }
  bool is_awaited(const Member& member) const;
  bool takes_part(const Member& member) const;
  bool awaits_admission(const Member& member) const;
  /// Whether the member is admitted at the end of this round.
  bool is_admitted(const Member& member) const;
  Work work_of(const Member& member, int index) const;
  bool is_answered_now(const Member& member) const;
  bool is_active_once_answered(const Member& member) const;

  // Copying.
  bool is_whole(const Member& member) const { return member.is_whole(); }
  bool needs_pieces(const Member& member) const;
  bool needs_registered(const Member& member) const;
  bool can_fetch(const Member& member) const;
  /// The donors that hold one and the same capture, which suits this member.
  std::vector<const Member*> sources_for(const Member& member) const;

 private:
  bool any(Test test) const { return !all_that(test).empty(); }
  void choose_reference();
  void choose_leader();
  Action action_before_start() const;
  bool needs_recount() const;
  bool is_round_due() const;
  bool is_pressed(const Member& member) const;

  std::vector<Note> notes_;
  std::vector<Member> members_;
  const bool has_started_;
  const Member* reference_ = nullptr;
  const Member* leader_ = nullptr;
  // A member that has the state, while there has been no round.
  const Member* fresh_ = nullptr;
  std::vector<const Member*> servers_;
  bool has_registered_ = false;  // Some member can give that state, now or after a round.
  bool awaits_anyone_ = false;
};

}  // namespace ringlet::team
