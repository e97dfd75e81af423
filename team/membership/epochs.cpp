#include "team/membership/epochs.hpp"

#include "aggregation/consensus.hpp"
#include "base/hash.hpp"
#include "base/log.hpp"
#include "collectives/api/peers.hpp"
#include "team/membership/quorum.hpp"
#include "team/membership/seeker.hpp"
#include "team/membership/team_metrics.hpp"

namespace ringlet::team {

bool Epochs::enter() {
  while (true) {
    if (!view_) {
      std::vector<std::string> doors(cards_.size());
      std::ranges::transform(cards_, doors.begin(), &Card::door);
      follower_.describe(card_);
      team_metrics().waiting.add(1);
      view_ = Seeker(site_, card_, std::move(doors)).run();
      team_metrics().waiting.add(-1);
    }
    if (!view_) return false;
    try {
      if (form()) return true;
    } catch (const Error& error) {
      view_.abort(error.what());
      shrink();
    }
  }
}

void Epochs::shrink() {
  Communicator next;
  try {
    next = view_.shrink();
  } catch (const Error& error) {
    log(LogLevel::debug, "{}", error.what());
  }
  const std::set<ProcessId> dead = Peers::dead_in(view_);
  for (const auto& [process, member] : partners_) {
    if (dead.contains(process_in(process)) &&
        (member == card_.member || !card_.charter.majority_only))
      note_dead(member);
  }
  view_ = std::move(next);
}

void Epochs::note_dead(MemberId member) {
  if (member == card_.member) {
    return site_.give_up(
        {ErrorCode::peer_lost,
         fmt::format("the slice {} has lost a process; start it again", card_.name)});
  }
  if (std::ranges::count(card_.past.dead, member) == 0) card_.past.dead.push_back(member);
}

std::vector<Card> Epochs::exchange_cards() {
  card_.nonce = site_.platform->random();
  card_.leaves = site_.is_leaving();
  follower_.describe(card_);
  std::vector<Card> cards;
  for (const std::string& bytes : aggregation::gather_texts(view_, pack(card_)))
    cards.push_back(unpack<Card>(bytes));
  return cards;
}

/// False if the view has been replaced or dropped instead.
bool Epochs::form() {
  std::vector<Card> cards = exchange_cards();
  std::vector<Slice> members = whole_slices(cards);
  const auto found =
      std::ranges::find(members, card_.member, [](Slice one) { return one[0].member; });
  const Slice own = found != members.end() ? *found : Slice();

  // All processes of a slice apply a change, or none, since its programs run in step.
  const auto has_committed = [&](const Card& card) {
    return card.applied == card_.held || card.past.progress.last == card_.held;
  };
  if (card_.held != 0 && !own.empty() && has_change(own, card_.held) &&
      std::ranges::any_of(cards, has_committed))
    apply();

  std::erase_if(members, [](Slice one) { return std::ranges::any_of(one, &Card::leaves); });
  std::size_t staying = 0;
  for (const Slice member : members) staying += member.size();
  if (staying < cards.size()) {
    leave_out(cards, members);
    return false;
  }

  const Charter& charter = cards[0].charter;
  const auto is_founder = [&](const Card& card) {
    return card.founds && card.past.charter.job != charter.job;
  };
  Verdict verdict = std::ranges::all_of(cards, is_founder) ? judge_founding(members, charter)
                                                           : judge_going_on(members, charter);
  if (!verdict.objection.empty()) {
    log(LogLevel::debug, "{} cannot go on: {}", card_.name, verdict.objection);
    view_.agree(true);  // So that the others have the cards before we close the view.
    drop_out();
    return false;
  }
  attempt(cards, own, std::move(verdict.past));
  view_.run(barrier());

  Past& past = card_.past;
  past.epochs.erase(past.epochs.begin(), past.epochs.end() - 1);
  card_.founds = false;
  card_.applied = past.progress.last;
  announce(std::move(cards));
  past.dead.clear();
  if (past.progress.pending != 0) finish_commit();
  return true;
}

// A member that leaves no longer counts for the quorum, unless it may have been in an epoch that we
// do not know.
void Epochs::leave_out(std::span<const Card> cards, std::span<const Slice> staying) {
  const auto is_known = [&](const Epoch& epoch) {
    return std::ranges::count(card_.past.epochs, epoch.id, &Epoch::id) > 0;
  };
  for (const Card& card : cards) {
    if (card.leaves && std::ranges::count(cards, card.member, &Card::member) == card.processes)
      left_.insert(card.member);
    if (card.leaves && std::ranges::all_of(card.past.epochs, is_known)) note_dead(card.member);
    if (std::ranges::count(card.past.dead, card_.member) > 0) note_dead(card_.member);
  }
  std::vector<int> ranks;
  for (const Slice member : staying) {
    for (const Card& card : member) ranks.push_back(static_cast<int>(&card - cards.data()));
  }
  if (!view_.agree(true)) fail(ErrorCode::peer_lost, "the team has lost another member");
  view_ = std::ranges::count(ranks, view_.rank()) > 0 ? view_.subset(ranks) : Communicator();
}

// Expel the members that we go on without, so that they cannot later count our exit as a death.
void Epochs::attempt(std::span<const Card> cards, Slice own, Past past) {
  std::map<ProcessId, MemberId> members;
  for (const Card& card : cards) members[card.process] = card.member;
  std::vector<ProcessId> absent;
  for (const auto& [process, member] : std::exchange(partners_, {})) {
    if (!members.contains(process_in(process)) && std::ranges::count(past.dead, member) == 0)
      absent.push_back(process);
  }
  Peers::expel(view_, absent);
  for (const ProcessId process : Peers::of(view_))
    partners_[process] = members[process_in(process)];

  const Progress& progress = past.progress;
  const bool holds =
      progress.pending != 0 && card_.held == progress.pending && has_change(own, card_.held);
  if (card_.held != 0 && !holds) {
    card_.held = 0;
    change_ = nullptr;
    follower_.drop_change();
  }
  const bool is_another_job = past.charter.job != card_.past.charter.job;
  if (is_another_job || card_.applied != progress.last || (progress.pending != 0 && !holds))
    follower_.fall_behind(is_another_job);
  if (is_another_job && card_.past.charter.job != 0)
    card_.forgotten.push_back(card_.past.charter.job);
  card_.past = std::move(past);
}

void Epochs::commit(std::function<void()> change) {
  Past& past = card_.past;
  past.progress.pending = card_.held = mix(past.epochs[0].id, past.progress.commits) | 1;
  change_ = std::move(change);
  finish_commit();
}

void Epochs::finish_commit() {
  view_.run(barrier());
  apply();
}

void Epochs::apply() {
  Progress& progress = card_.past.progress;
  card_.applied = progress.pending;
  progress = {progress.commits + 1, progress.pending, 0};
  card_.held = 0;
  try {
    if (change_) std::exchange(change_, nullptr)();
  } catch (const std::exception& error) {  // Its state is half changed.
    follower_.fall_behind(true);
    site_.give_up({ErrorCode::system,
                   fmt::format("{} could not apply a round: {}", card_.name, error.what())});
  }
}

void Epochs::announce(std::vector<Card> cards) {
  const auto missing_from = [](std::span<const Card> these, std::span<const Card> those,
                               const auto& tell) {
    std::set<MemberId> ids;
    for (const Card& card : those) ids.insert(card.member);
    for (const Card& card : these) {
      if (card.index == 0 && !ids.contains(card.member)) tell(card);
    }
  };
  const auto size = std::ranges::count_if(
      cards, [](const Card& card) { return card.index == 0 && !card.is_witness; });
  missing_from(cards_, cards, [&](const Card& card) {
    const bool has_left = left_.contains(card.member);
    (has_left ? team_metrics().left : team_metrics().lost).add();
    log(has_left ? LogLevel::info : LogLevel::warning, "{} {}; the team goes on with {}", card.name,
        has_left ? "has left" : "is lost", size);
  });
  missing_from(cards, cards_, [&](const Card& card) {
    team_metrics().joined.add();
    log(LogLevel::info, "{} has joined; the team has {}", card.name, size);
  });
  left_.clear();
  for (Card& card : cards) card.past = {};
  cards_ = std::move(cards);
  const std::vector<std::string>& listed = site_.setup.addresses;
  site_.condition.read([&] {
    site_.obstacle.clear();
    site_.lobby.publish({Status::State::in_team,
                         cards_[view_.rank()],
                         {},
                         Status::Plan::none,
                         site_.lobby.status().turns},
                        {listed.begin(), listed.end()});
  });
}

}  // namespace ringlet::team
