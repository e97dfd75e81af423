// Decides whether a set of members may be the team. These are pure functions of their cards.
//
// The rule is dynamic voting, as described by Yeger Lotem, Keidar and Dolev. Members first note an
// epoch as attempted. It is formed once all of them have. The next epoch must be a quorum of the
// last that was formed, and of each that was attempted since. So the epochs that are formed make
// one chain, however the members came together.
#pragma once

#include "team/membership/card.hpp"

namespace ringlet::team {

struct Verdict {
  std::string objection;  ///< Empty if they may go on.
  Past past = {};         ///< What each of them then notes. Its last epoch is theirs.
};

/// Whether the members may go on with the charter's job.
Verdict judge_going_on(std::span<const Slice> members, const Charter& charter);
/// Whether the members may found the charter's job.
Verdict judge_founding(std::span<const Slice> members, const Charter& charter);

/// Whether all the member's processes have applied the change, or are ready to.
bool has_change(Slice member, std::uint64_t change);

}  // namespace ringlet::team
