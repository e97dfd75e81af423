// What each process tells the chair, which is rank 0 of the view. When the notes call for an
// action, the chair sends them to all, and each finds the same action in them.
#pragma once

#include "team/membership/growth.hpp"
#include "team/rounds/desk.hpp"

namespace ringlet::team {

struct Note {
  /// A capture that a process has, or is getting.
  struct Copy {
    bool operator==(const Copy&) const = default;
    std::uint64_t id = 0;  ///< Zero for none. Equal ids mean equal bytes.
    std::uint64_t turn = 0;
    std::uint64_t bytes = 0;  ///< So far.
  };
  bool operator==(const Note&) const = default;

  std::uint64_t actions = 0;  ///< The actions that the process has carried out in this epoch.
  Growth::State growth = Growth::State::none;

  // The synchroniser.
  /// The digest of its terms, or zero while there is no synchroniser.
  std::uint64_t terms = 0;
  Method::Traits traits = {};
  bool registers = false;
  bool is_saving = false;
  Time save_time{};

  // The program.
  Wish wish = Wish::none;
  bool is_in_step = false;
  bool is_active = false;
  bool is_current = false;  ///< Its work fits the present round.
  bool lacks = false;       ///< It needs another's registered state.
  bool has_brief = false;
  Work work = {};
  bool is_weighted = false;
  std::uint64_t offer_turn = 0;
  std::uint64_t offer_digest = 0;
  bool offers_registered = false;

  // The replica.
  std::uint64_t pieces = 0;  ///< The pieces that the process has.
  std::uint64_t all_pieces = 0;
  std::uint64_t turn = 0;
  std::uint64_t oldest_turn = 0;
  std::uint64_t parts_left = 0;
  /// There has been no round since the start, so a later offer still counts.
  bool is_fresh = false;
  std::uint64_t start_digest = 0;
  /// The number of members that the replica's mean is over. Zero if that is unknown, and empty if
  /// this member has no share.
  std::optional<std::uint32_t> shares = {};

  // Copying.
  Copy serves = {};
  Copy fetches = {};
  bool has_fetched = false;
  std::uint32_t batch = 1;  ///< The pieces that it takes at a time.

  // These count only in the chair's own note.
  bool is_overdue = false;
  bool is_checkpoint_due = false;
  bool follows_round = false;
};

}  // namespace ringlet::team
