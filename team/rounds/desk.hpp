// Where the program and the team thread meet. The program leaves a query and waits, and the team
// thread leaves the answer.
#pragma once

#include "team/membership/condition.hpp"
#include "team/rounds/method.hpp"

namespace ringlet::team {

enum class Wish : std::uint8_t {
  none,
  state,      ///< The team's, as it is now.
  offer,      ///< The same, but it has a state to start from.
  admission,  ///< To go on from the end of the round, in step with the others.
  round,
};

struct Query {
  Wish wish = Wish::none;
  bool is_in_step = false;  ///< Or in the constructor, or in a restore.
  Work work = {};
  Offer offer = {};
  bool is_weighted = false;  ///< So that a weight of zero means that its work does not count.
  std::string brief = {};    ///< The small parts of its registered state, if they were asked for.
};

struct Answer {
  enum class Kind : std::uint8_t {
    make_offer,  ///< The team has no state yet.
    state,       ///< The program takes the whole of it.
    round,       ///< Its work was in the round.
  };

  Kind kind = Kind::state;
  std::uint64_t latest_turn =
      UINT64_MAX;  ///< That an offer may have, to fit the rest of its slice.
  std::uint64_t job = 0;
  std::uint64_t turn = 0;  ///< At which the program is now.
  bool is_active = false;  ///< The next round waits for it.
  std::vector<std::string> members = {};
  int rank = 0;
  Traffic traffic = {};  ///< Since the last answer.

  // Of registered state: what it gets, and what it is asked for.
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
  std::string terms;  ///< Packed.
  bool registers = false;
  bool is_saving = false;
  Time save_time{};  ///< Of the last checkpoint.
  std::optional<Query> query;
  std::shared_ptr<const Capture> capture;

  // The team thread writes these.
  std::optional<Answer> answer;
  std::optional<Answer> welcome;  ///< Its members and rank, when the process first joined.
  bool has_replica = false;       ///< All of it is of one moment, though perhaps not the latest.
  bool has_ended = false;
};

}  // namespace ringlet::team
