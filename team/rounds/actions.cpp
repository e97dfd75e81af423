// The actions that change the state, or answer a program. `me` is null on a witness.
//
// A change may be applied in a later epoch, so it must not use the view.
#include "base/log.hpp"
#include "collectives/api/failure_scope.hpp"
#include "team/membership/team_metrics.hpp"
#include "team/rounds/agent.hpp"

namespace ringlet::team {

void Agent::ask_for_offer(const Situation& situation, const Member* me) {
  if (me == nullptr || !situation.must_offer(*me)) return;
  const bool has_offered = wish_.wish == Wish::offer;
  if (has_offered && (!me->offers_differ || wish_.offer.turn == me->note.offer_turn)) return;
  wish_ = {};
  site->condition.change([&] {
    desk.answer = {Answer::Kind::make_offer, has_offered ? me->note.offer_turn : UINT64_MAX};
  });
}

void Agent::refuse(const Situation& situation, const Member* me) {
  const Member& reference = situation.reference();
  const std::string own = site->condition.read([&] { return desk.terms; });
  const std::vector<std::string> all =
      aggregation::gather_texts(epochs_.view(), me == &reference ? own : "");
  if (me == nullptr || !situation.is_refused(*me)) {
    for (const Member* odd : situation.all_that(&Situation::is_refused))
      log(LogLevel::warning, "{} is refused, since it has another model or other options",
          odd->name);
    return;
  }
  const std::string& theirs =
      all[reference.first_rank + std::min(card().index, reference.processes - 1)];
  const auto difference = aggregation::first_difference({theirs, own}, {reference.name, me->name});
  site->give_up(
      {ErrorCode::mismatch, fmt::format("{} cannot join the team: {}", me->name,
                                        difference.value_or("another of its processes differs"))});
}

void Agent::start_run(const Shared& situation, const Member* me) {
  will_have_state_ = me != nullptr && situation->offers_the_same(*me);
  epochs_.commit([=, this, index = card().index] {
    will_have_state_ = false;
    quorum_since_.reset();
    if (me != nullptr) take_start(*situation, *me, index);
  });
}

void Agent::take_start(const Situation& situation, const Member& me, int index) {
  if (const Member* leader = situation.leader()) {
    const bool was_active = is_active_;
    fall_behind(true);
    is_active_ = was_active;
    start_digest_ =
        situation.notes()[leader->first_rank + std::min(index, leader->processes - 1)].offer_digest;
    if (leader->note.offer_turn > 0)
      log(LogLevel::info, "the job goes on from the state of {}", leader->name);
    if ((me.note.wish == Wish::offer || me.note.wish == Wish::state) &&
        !leader->note.offers_registered)
      programs_turn_ = leader->note.offer_turn;
  }
  if (me.note.wish != Wish::offer) return;
  const Offer offer = std::exchange(wish_.offer, {});
  wish_.wish = Wish::state;
  is_active_ = true;
  // Before the first round of local steps, each member's registered state is its own. To wait for
  // another's would cost this member that round.
  if (situation.leader() == nullptr && situation.has_only_begun() && !me.note.traits.replays)
    programs_turn_ = 0;
  if (!situation.offers_the_same(me)) return;

  const std::lock_guard lock(method_->mutex);
  method_->install(offer.arrays);
  pieces_ = method_->pieces();
  // At turn zero all shares are zeros, so the mean is right.
  const bool is_right = offer.turn == 0 && situation.leader() != nullptr;
  shares_ = is_right ? situation.all_that(&Situation::offers_the_same).size() : 0;
  programs_turn_ = offer.turn;
  fetch_ = {1, nullptr, offer.registered};
  if (offer.registered) serve(offer.registered);
  site->condition.read([&] { desk.has_replica = true; });
}

// A new member takes the mean for its share, so only the loss of a member costs an allreduce.
void Agent::recount(const Situation& situation, const Member* me) {
  Communicator* const column = column_for(situation, me);
  const std::vector<const Member*> followers = situation.all_that(&Situation::follows);
  const auto has_share = [](const Member* one) { return one->note.shares.has_value(); };
  const auto holds = [&](const Member* one) { return has_share(one) && one->is_whole(); };
  const auto sharing = static_cast<std::uint32_t>(std::ranges::count_if(followers, has_share));
  const bool is_right = std::ranges::all_of(
      followers, [&](const Member* one) { return one->note.shares.value_or(sharing) == sharing; });
  const auto holders = static_cast<int>(std::ranges::count_if(followers, holds));
  if (column != nullptr && !is_right && holders > 0) {
    if (has_share(me)) shares_ = 0;
    method_->recount(*column, holds(me), holders);
  }
  epochs_.commit([this, follows = column != nullptr, enrols = column != nullptr && !has_share(me),
                  count = followers.size()] {
    if (!follows) return lose_pieces();
    const std::lock_guard lock(method_->mutex);
    if (enrols) method_->enrol();
    shares_ = count;
  });
}

void Agent::answer_waiting(const Shared& situation, const Member* me) {
  epochs_.commit([=, this] {
    if (me == nullptr || !situation->is_answered_now(*me)) return;
    Answer answer;
    if (fetch_.whole && me->note.has_fetched && fetch_.whole->turn >= me->note.oldest_turn) {
      answer.registered = fetch_.whole;
      programs_turn_ = fetch_.whole->turn;
    }
    give(std::move(answer), *situation, *me, [&](const Member& one) {
      return situation->is_answered_now(one) ? situation->is_active_once_answered(one)
                                             : one.note.is_active;
    });
  });
}

void Agent::run_round(const Shared& situation, const Member* me) {
  Communicator* const column = column_for(*situation, me);
  const std::vector<const Member*> followers = situation->all_that(&Situation::follows);
  std::vector<Work> works;
  for (const Member* one : followers) {
    if (column != nullptr) works.push_back(situation->work_of(*one, card().index));
  }
  for (const Member* one : situation->all_that(&Situation::is_awaited)) {
    if (situation->takes_part(*one)) continue;
    team_metrics().late.add();
    log(LogLevel::warning, "{} is late, and sits the round out", one->name);
  }
  for (std::uint64_t left = followers.at(0)->note.parts_left; left > 0; --left) {
    if (site->condition.read([&] { return must_leave(); }))
      fail(ErrorCode::aborted, "it leaves the team");
    std::function<void()> apply = column != nullptr ? method_->exchange(*column, works) : nullptr;
    std::string brief = left == 1 ? fetch_brief(*situation, column) : "";
    if (column != nullptr) {
      const Traffic before = std::exchange(counted_, column->traffic());
      traffic_ = {traffic_.sent + counted_.sent - before.sent,
                  traffic_.received + counted_.received - before.received};
    }
    epochs_.commit([=, this, apply = std::move(apply), brief = std::move(brief)] {
      if (apply) {
        const std::lock_guard lock(method_->mutex);
        apply();
      } else {
        lose_pieces();
      }
      own_failures_ = 0;
      start_digest_.reset();
      is_active_ = me != nullptr && situation->takes_part(*me);
      if (left == 1) end_round(*situation, me, brief);
    });
  }
}

/// The small parts of one member's registered state, for those that this round admits.
std::string Agent::fetch_brief(const Situation& situation, Communicator* column) {
  if (column == nullptr || situation.all_that(&Situation::awaits_admission).empty()) return {};
  const std::vector<const Member*> followers = situation.all_that(&Situation::follows);
  const auto donor = std::ranges::find_if(followers, [&](const Member* one) {
    return situation.takes_part(*one) && one->note.has_brief;
  });
  if (donor == followers.end()) return {};
  return aggregation::text_from_rank(*column, static_cast<int>(donor - followers.begin()),
                                     wish_.brief);
}

void Agent::end_round(const Situation& situation, const Member* me, const std::string& brief) {
  constexpr std::size_t kMostDonors = 3;
  const std::vector<Member>& members = situation.members();
  const bool saves = situation.notes()[0].is_checkpoint_due &&
                     std::ranges::none_of(situation.notes(), &Note::is_saving);
  if (saves) last_checkpoint_ = site->now();
  quorum_since_.reset();
  follows_round_ = true;
  if (situation.all_that(&Situation::needs_registered).empty()) served_.clear();
  const auto is_active = [&](const Member& one) {
    return situation.takes_part(one) || situation.is_admitted(one);
  };
  if (me == nullptr || !is_active(*me)) return;

  Answer answer{.kind = situation.takes_part(*me) ? Answer::Kind::round : Answer::Kind::state};
  if (answer.kind == Answer::Kind::state) answer.brief = brief;
  std::vector<const Member*> donors = situation.all_that(&Situation::takes_part);
  std::erase_if(donors, [](const Member* one) { return !one->note.registers; });
  // Only where all have the same registered state can several serve it.
  donors.resize(std::min(donors.size(), me->note.traits.replays ? kMostDonors : 1));
  answer.wants_capture =
      std::ranges::count(donors, me) > 0 && std::ranges::any_of(members, [&](const Member& one) {
        return one.follows() && situation.needs_registered(one) &&
               situation.sources_for(one).empty();
      });
  answer.wants_brief = !me->note.traits.replays && std::ranges::count(donors, me) > 0 &&
                       !std::ranges::all_of(members, is_active);
  answer.wants_checkpoint = saves && answer.kind == Answer::Kind::round;
  give(std::move(answer), situation, *me, is_active);
}

void Agent::give(Answer answer, const Situation& situation, const Member& me,
                 const std::function<bool(const Member&)>& is_active) {
  for (const Member& one : situation.members()) {
    if (&one == &me) answer.rank = static_cast<int>(answer.members.size());
    if (&one == &me || is_active(one)) answer.members.push_back(one.name);
  }
  answer.job = epochs_.charter().job;
  answer.is_active = is_active_ = is_active(me);
  answer.traffic = std::exchange(traffic_, {});
  {
    const std::lock_guard lock(method_->mutex);
    programs_turn_ = answer.turn =
        method_->hand_over(programs_turn_, wish_.is_in_step, answer.kind == Answer::Kind::state);
  }
  wish_ = {};
  fetch_ = {};
  site->condition.change([&] { desk.answer = std::move(answer); });
}

/// The same process of each member that follows the rounds, or null if this one does not.
Communicator* Agent::column_for(const Situation& situation, const Member* me) {
  if (me == nullptr || !me->follows()) {
    column_ = {};
    return nullptr;
  }
  std::vector<int> ranks;
  for (const Member* one : situation.all_that(&Situation::follows))
    ranks.push_back(one->first_rank + card().index);
  if (!column_ || ranks != column_ranks_) {
    column_ = FailureScope::tie(epochs_.view().subset(ranks, actions_), epochs_.view());
    column_ranks_ = std::move(ranks);
    counted_ = {};
  }
  return &column_;
}

}  // namespace ringlet::team
