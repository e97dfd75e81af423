// Where the program and the team thread meet. The program leaves a query and waits, and the team
// thread leaves the answer.
#pragma once

#include "team/membership/condition.hpp"
#include "team/rounds/method.hpp"

namespace ringlet::team {

enum class Wish : std::uint8_t {
  none,
  state,      ///< Wants the team's present state.
  offer,      ///< The same, but the program offers a state to start from.
  admission,  ///< Wants to go on from the end of the round, in step with the others.
  round,
};

struct Query {
  Wish wish = Wish::none;
  bool is_in_step = false;  ///< False in the constructor and in a restore.
  Work work = {};
  Offer offer = {};
  bool is_weighted = false;  ///< If set, a weight of zero means that the work does not count.
  /// The small parts of the program's registered state, if the last answer asked for them.
  std::string brief = {};
};

struct Answer {
  enum class Kind : std::uint8_t {
    make_offer,  ///< The team has no state yet.
    state,       ///< The program takes the team's whole state.
    round,       ///< The program's work was in the round.
  };

  Kind kind = Kind::state;
  /// The latest turn that an offer may have, to fit the rest of the slice.
  std::uint64_t latest_turn = UINT64_MAX;
  std::uint64_t job = 0;
  std::uint64_t turn = 0;  ///< The turn at which the program is now.
  bool is_active = false;  ///< The next round waits for this program.
  std::vector<std::string> members = {};
  int rank = 0;
  Traffic traffic = {};  ///< Since the last answer.

  // The registered state that the program gets, and that it is asked for.
  std::shared_ptr<const Capture> registered = {};
  std::string brief = {};
  bool wants_capture = false;
  bool wants_brief = false;  ///< With its next query.
  bool wants_checkpoint = false;
};

/// The site's lock guards it.
struct Desk {
  // The program writes these, and counts each change in `news`.
  std::uint64_t news = 0;
  std::shared_ptr<Method> method;
  std::string terms;  ///< From pack_terms.
  bool registers = false;
  bool is_saving = false;
  Time save_time{};  ///< Of the last checkpoint.
  std::optional<Query> query;
  std::shared_ptr<const Capture> capture;

  // The team thread writes these.
  std::optional<Answer> answer;
  /// The members and the rank, as of when the process first joined.
  std::optional<Answer> welcome;
  /// The replica is complete and consistent, though perhaps not the latest.
  bool has_replica = false;
  bool has_ended = false;
};

}  // namespace ringlet::team
