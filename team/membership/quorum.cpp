#include "team/membership/quorum.hpp"

#include <fmt/format.h>

#include <map>
#include <set>

#include "base/hash.hpp"

namespace ringlet::team {
namespace {

using Members = std::span<const Slice>;

bool lists(const Past& past, const Epoch& epoch) {
  return std::ranges::count(past.epochs, epoch.id, &Epoch::id) > 0;
}

Voter voter_for(Slice member) {
  return {member[0].member, std::ranges::max(member, {}, &Card::address).address,
          member[0].is_witness};
}

std::set<MemberId> dead_by(Members members) {
  std::set<MemberId> dead;
  for (const Slice member : members) {
    for (const Card& card : member) dead.insert(card.past.dead.begin(), card.past.dead.end());
  }
  for (const Slice member : members) dead.erase(member[0].member);
  return dead;
}

std::size_t addresses_held(Members members, const Charter& charter) {
  return std::ranges::count_if(charter.addresses, [&](std::uint64_t address) {
    return std::ranges::any_of(members, [&](Slice member) {
      return std::ranges::count(member, address, &Card::address) > 0;
    });
  });
}

/// `counted` are those of the members whose addresses count.
std::string objection_to_founding(Members members, Members counted, const Charter& charter) {
  const std::size_t held = addresses_held(counted, charter), listed = charter.addresses.size();
  if (2 * held <= listed) {
    return fmt::format("founding the job takes {} of the {} listed addresses, and it has {}",
                       listed / 2 + 1, listed, held);
  }
  const auto size = std::ranges::count_if(members, [](Slice one) { return !one[0].is_witness; });
  if (size >= charter.min_size) return {};
  return fmt::format("founding the job takes {} members that train, and it has {}",
                     charter.min_size, size);
}

/// Dead members do not count. A quorum is more than half of the rest, or half with the first of
/// them.
std::string objection_by(const Epoch& epoch, const std::function<bool(const Voter&)>& is_here,
                         const std::set<MemberId>& dead) {
  int counted = 0, here = 0, tie = 0;
  for (const Voter& voter : epoch.voters) {
    if (dead.contains(voter.id) && !is_here(voter)) continue;
    here += is_here(voter) ? 1 : 0;
    if (++counted == 1) tie = here;
  }
  if (2 * here + tie > counted) return {};
  return fmt::format("it has no quorum, with {} of the {} members that may be alive", here,
                     counted);
}

/// An epoch was not formed if one of its members has not attempted it.
std::vector<Epoch> attempts_since(const Epoch& formed, std::span<const Past* const> pasts,
                                  const std::map<MemberId, Slice>& present) {
  std::map<std::pair<std::uint64_t, std::uint64_t>, const Epoch*> all;
  for (const Past* past : pasts) {
    for (const Epoch& epoch : past->epochs) {
      if (epoch.number > formed.number) all[{epoch.number, epoch.id}] = &epoch;
    }
  }
  std::vector<Epoch> attempts;
  for (const auto& entry : all) {
    const Epoch& epoch = *entry.second;
    const auto denies = [&](const Voter& voter) {
      const auto found = present.find(voter.id);
      return found != present.end() && std::ranges::any_of(found->second, [&](const Card& card) {
               return !lists(card.past, epoch);
             });
    };
    if (std::ranges::none_of(epoch.voters, denies)) attempts.push_back(epoch);
  }
  return attempts;
}

/// A change can have been committed only if all processes of its epoch held it. So a change that
/// any of them lacks is dropped.
Progress progress_of(std::span<const Past* const> pasts) {
  Progress furthest = std::ranges::max(pasts, {}, [](const Past* past) {
                        return past->progress.commits;
                      })->progress;
  if (std::ranges::any_of(pasts, [&](const Past* past) { return past->progress != furthest; }))
    furthest.pending = 0;
  return furthest;
}

bool has_state(Slice member, const Progress& progress) {
  const auto is_current = [&](const Card& card) {
    return card.has_state && (card.applied == progress.last || card.held == progress.last);
  };
  return std::ranges::all_of(member, is_current) &&
         (progress.pending == 0 || has_change(member, progress.pending));
}

Verdict attempt(Members members, Past past) {
  Epoch epoch{past.epochs.back().number + 1, past.charter.job, {}};
  for (const Slice member : members) {
    epoch.voters.push_back(voter_for(member));
    epoch.id = mix(epoch.id, member[0].nonce);
  }
  std::ranges::stable_sort(epoch.voters, {}, &Voter::is_witness);  // A tie goes to one that trains.
  past.epochs.push_back(std::move(epoch));
  return {{}, std::move(past)};
}

}  // namespace

std::vector<Slice> whole_slices(std::span<const Card> cards) {
  std::vector<Slice> slices;
  for (auto first = cards.begin(); first != cards.end();) {
    const auto end = std::find_if(first, cards.end(),
                                  [&](const Card& card) { return card.member != first->member; });
    if (end - first == first->processes) slices.emplace_back(first, end);
    first = end;
  }
  return slices;
}

bool has_change(Slice member, std::uint64_t change) {
  return std::ranges::all_of(
      member, [&](const Card& card) { return card.applied == change || card.held == change; });
}

Verdict judge_going_on(Members members, const Charter& charter) {
  std::map<MemberId, Slice> present;
  std::vector<const Past*> pasts;
  for (const Slice member : members) {
    const auto has_forgotten = [&](const Card& card) {
      return card.past.charter.job != charter.job &&
             std::ranges::count(card.forgotten, charter.job) > 0;
    };
    if (std::ranges::none_of(member, has_forgotten)) present[member[0].member] = member;
    for (const Card& card : member) {
      if (card.past.charter.job == charter.job && !card.past.epochs.empty())
        pasts.push_back(&card.past);
    }
  }
  if (pasts.empty()) return {"the team's members are out of reach"};

  // A process that does not know the latest epoch knows nothing that matters.
  const Epoch* formed = std::ranges::max(pasts, {}, [](const Past* past) {
                          return past->epochs[0].number;
                        })->epochs.data();
  std::erase_if(pasts, [&](const Past* past) { return !lists(*past, *formed); });
  const std::set<MemberId> dead = dead_by(members);
  Past past{charter,
            attempts_since(*formed, pasts, present),
            progress_of(pasts),
            {dead.begin(), dead.end()}};
  past.epochs.insert(past.epochs.begin(), *formed);
  const auto is_here = [&](const Voter& voter) { return present.contains(voter.id); };
  for (const Epoch& epoch : past.epochs) {
    if (auto objection = objection_by(epoch, is_here, dead); epoch.number > 0 && !objection.empty())
      return {objection};
  }
  if (past.progress.commits == 0) {
    if (auto objection = objection_to_founding(members, members, charter); !objection.empty())
      return {objection};
  } else if (std::ranges::none_of(members,
                                  [&](Slice one) { return has_state(one, past.progress); })) {
    return {"no member within reach has the team's state"};
  }
  if (charter.majority_only && 2 * addresses_held(members, charter) < charter.addresses.size())
    return {"with RINGLET_QUORUM=all, the team needs half of the listed addresses"};
  return attempt(members, std::move(past));
}

// A member's address does not count towards founding while another member that it has trained with
// may still run the old job.
//
// New processes would found the job regardless, though. So a member that has the state does count
// if it and the addresses that new processes have taken over are a quorum of every known epoch.
Verdict judge_founding(Members members, const Charter& charter) {
  const std::set<MemberId> dead = dead_by(members);
  std::set<std::uint64_t> ids, addresses;
  std::vector<const Epoch*> epochs;
  for (const Slice member : members) {
    ids.insert(member[0].member);
    for (const Card& card : member) {
      addresses.insert(card.address);
      for (const Epoch& epoch : card.past.epochs) epochs.push_back(&epoch);
    }
  }
  const auto is_here = [&](const Voter& voter) {
    return ids.contains(voter.id) || (voter.address != 0 && addresses.contains(voter.address));
  };
  const auto may_go_on = [&](const Voter& voter) {
    return !voter.is_witness && !is_here(voter) && !dead.contains(voter.id);
  };
  const auto has_doubts = [&](const Card& card) {
    return std::ranges::any_of(card.past.epochs, [&](const Epoch& epoch) {
      return std::ranges::any_of(epoch.voters, may_go_on);
    });
  };
  const auto is_outnumbered = [&](const Epoch* epoch) {
    return epoch->number > 0 && !objection_by(*epoch, is_here, dead).empty();
  };
  const bool takes_over =
      std::ranges::any_of(members,
                          [](Slice one) { return std::ranges::all_of(one, &Card::has_state); }) &&
      (charter.majority_only || std::ranges::none_of(epochs, is_outnumbered));
  std::vector<Slice> counted;
  for (const Slice member : members) {
    if (takes_over || std::ranges::none_of(member, has_doubts)) counted.push_back(member);
  }
  if (auto objection = objection_to_founding(members, members, charter); !objection.empty())
    return {objection};
  if (!objection_to_founding(members, counted, charter).empty())
    return {"members that are out of reach may still run the job"};
  return attempt(members, {charter, {Epoch{0, charter.job, {}}}, {}, {}});
}

}  // namespace ringlet::team
