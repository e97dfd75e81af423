#include "team/membership/seeker.hpp"

#include "base/log.hpp"
#include "compression/checksum.hpp"
#include "team/membership/meeting.hpp"
#include "team/membership/quorum.hpp"

namespace ringlet::team {
namespace {

using Plan = Status::Plan;

std::vector<Card> cards_of(std::span<const Visitor> visitors) {
  std::vector<Card> cards(visitors.size());
  std::ranges::transform(visitors, cards.begin(),
                         [](const Visitor& one) { return one.status.card; });
  return cards;
}

}  // namespace

std::uint64_t digest_of_address(std::string_view address) { return checksum_of(address) | 1; }

// Half of a team goes on if it has the first member, so a witness comes last.
std::vector<Visitor> whole_seekers(std::vector<Visitor> visitors) {
  std::erase_if(visitors,
                [](const Visitor& one) { return one.status.state != Status::State::seeking; });
  std::ranges::sort(visitors, {}, [](const Visitor& one) {
    const Card& card = one.status.card;
    return std::tie(card.is_witness, card.name, card.member, card.index);
  });
  const std::vector<Card> cards = cards_of(visitors);
  std::vector<Visitor> whole;
  for (const Slice slice : whole_slices(cards)) {
    for (const Card& card : slice) whole.push_back(std::move(visitors[&card - cards.data()]));
  }
  return whole;
}

Communicator Seeker::run() {
  Lobby& lobby = site_.lobby;
  publish(Plan::none);
  while (!site_.is_leaving()) {
    try {
      if (Communicator view = take_a_turn()) return view;
    } catch (const Error& error) {
      log(LogLevel::debug, "{} could not meet the others: {}", card_.name, error.what());
      note_failure(error);
      ready_.reset();
      publish(Plan::none);
    }
    site_.condition.wait([&] { return site_.failure || lobby.invitation; }, site_.pace.redial / 2);
  }
  return {};
}

// If a running team cannot connect to it again and again, its settings or its network are at fault.
void Seeker::note_failure(const Error& error) {
  constexpr int kMostTries = 3;
  ++failures_;
  if (error.code() != ErrorCode::startup) return;
  repeats_ = std::exchange(last_failure_, error.what()) == error.what() ? repeats_ + 1 : 1;
  const bool has_team = site_.condition.read([&] { return site_.lobby.senior_team() != nullptr; });
  if (repeats_ >= kMostTries && has_team && card_.past.charter.job == 0)
    site_.give_up(
        {ErrorCode::startup, fmt::format("{} cannot join: {}", card_.name, last_failure_)});
}

// One process can fail every meeting that it is in. So after a failure, it tries without the
// newcomers, or without each member in turn.
std::vector<Visitor> Seeker::fewer(std::vector<Visitor> visitors) const {
  if (visitors.empty()) return visitors;
  const MemberId suspect = visitors[failures_ / 2 % visitors.size()].status.card.member;
  std::erase_if(visitors, [&](const Visitor& one) {
    const Card& card = one.status.card;
    return failures_ % 2 == 1 ? card.past.charter.job == 0 : card.member == suspect;
  });
  return visitors;
}

Communicator Seeker::take_a_turn() {
  Lobby& lobby = site_.lobby;
  Condition& condition = site_.condition;
  Meeting meeting(site_);
  if (const auto invited = condition.read([&] { return std::exchange(lobby.invitation, {}); })) {
    card_.charter = invited->second.charter;
    card_.founds = invited->second.founds;
    return meeting.attend(invited->first, invited->second);
  }
  tend_card();
  check_for_refusal();
  if (condition.read([&] { return lobby.senior_team() != nullptr; })) {
    ready_.reset();
    publish(Plan::none);
    explain("the team has not taken it in yet");
    return {};
  }
  const std::vector<Visitor> visitors = condition.read([&] { return lobby.visitors(); });
  Gathering gathering = plan_gathering(visitors);
  if (failures_ > 0) {
    if (Gathering smaller = plan_gathering(fewer(visitors));
        smaller.plan == gathering.plan && smaller.plan != Plan::none)
      gathering.lines = std::move(smaller.lines),
      gathering.invitation = std::move(smaller.invitation);
  }
  publish(gathering.plan);
  if (gathering.plan == Plan::none || !last_failure_.empty()) explain(gathering.obstacle);

  const auto comes_first = [&](const Visitor& other) {
    return other.status.state == Status::State::meeting ||
           std::pair(other.status.plan, other.status.card.process) >
               std::pair(gathering.plan, card_.process);
  };
  if (!ready_ || ready_->first != gathering.plan) ready_ = {gathering.plan, site_.now()};
  if (gathering.plan == Plan::none || site_.now() - ready_->second < gathering.wait ||
      std::ranges::any_of(visitors, comes_first))
    return {};
  const bool is_free = condition.read([&] {
    lobby.set_state(Status::State::meeting);
    return !lobby.invitation;
  });
  if (!is_free) return {};
  card_.charter = gathering.invitation.charter;
  card_.founds = gathering.invitation.founds;
  return meeting.host(gathering.invitation, gathering.lines);
}

// A listed address may become free, or its name known. A witness has no deadline, so it forgets its
// job when a member would have been started again.
void Seeker::tend_card() {
  const Time now = site_.now(), timeout = site_.setup.settings.timeout;
  if (card_.address == 0 && card_.processes == 1 && now - last_claim_ > 4 * site_.pace.redial) {
    last_claim_ = now;
    const Door door = site_.platform->open_door(true);
    card_.door = door.address;
    if (door.is_listed) card_.address = digest_of_address(door.address);
  }
  if (card_.is_witness && card_.past.charter.job != 0 && timeout > Time() && now - start_ > timeout)
    card_.forgotten.push_back(std::exchange(card_.past, {}).charter.job);
}

// Few of a large team's doors are needed, unless their processes are gone.
void Seeker::publish(Plan plan) {
  const auto spells = std::min<std::int64_t>((site_.now() - start_) / site_.pace.silence, 16);
  std::set<std::string> addresses(site_.setup.addresses.begin(), site_.setup.addresses.end());
  addresses.insert(doors_.begin(), doors_.begin() + std::min(std::ssize(doors_), 8L << spells));
  site_.condition.read([&] {
    site_.lobby.publish({Status::State::seeking, card_, site_.setup.mates, plan},
                        std::move(addresses));
  });
}

Seeker::Gathering Seeker::plan_gathering(std::vector<Visitor> visitors) const {
  visitors.push_back({0, {Status::State::seeking, card_, {}}});
  visitors = whole_seekers(std::move(visitors));
  Gathering gathering;
  for (const Visitor& one : visitors) gathering.lines.push_back(one.line);
  if (std::ranges::count(gathering.lines, 0) == 0)
    return {.obstacle = "a process of its slice is out of reach"};
  const std::vector<Card> cards = cards_of(visitors);
  const std::vector<Slice> members = whole_slices(cards);

  std::map<std::uint64_t, const Charter*> jobs;
  for (const Card& card : cards) {
    if (card.past.charter.job != 0) jobs[card.past.charter.job] = &card.past.charter;
  }
  for (const auto& [job, charter] : jobs) {
    const Verdict verdict = judge_going_on(members, *charter);
    if (verdict.objection.empty())
      return {Plan::go_on,
              {.charter = *charter},
              gathering.lines,
              site_.pace.redial,
              "it is meeting the others"};
    if (job == card_.past.charter.job) gathering.obstacle = verdict.objection;
  }

  Charter& charter = gathering.invitation.charter;
  charter = {site_.platform->random(),
             {},
             std::ranges::max(cards, {}, &Card::min_size).min_size,
             site_.setup.settings.majority_only};
  for (const std::string& address : site_.setup.addresses)
    charter.addresses.push_back(digest_of_address(address));
  const Verdict verdict = judge_founding(members, charter);
  if (gathering.obstacle.empty()) gathering.obstacle = verdict.objection;
  if (!verdict.objection.empty()) return gathering;
  gathering.invitation.founds = true;
  return {Plan::found, gathering.invitation, gathering.lines, wait_before_founding(cards),
          "it is founding the job"};
}

// A running team dials every listed address, so founders give it time to reach them. They also wait
// for founders that start a little later, and for a silent address, which may be a team's.
Time Seeker::wait_before_founding(std::span<const Card> cards) const {
  const Pace& pace = site_.pace;
  Time wait = 4 * pace.redial;
  for (const std::string& address : site_.setup.addresses) {
    if (std::ranges::count(cards, digest_of_address(address), &Card::address) > 0) continue;
    const Line::State outcome = site_.condition.read([&] { return site_.lobby.outcome(address); });
    const bool is_silent = outcome == Line::State::connecting || outcome == Line::State::lost;
    wait = std::max({wait, 12 * pace.redial, is_silent ? pace.silence : Time()});
  }
  return wait;
}

void Seeker::check_for_refusal() {
  const std::vector<std::string>& addresses = site_.setup.addresses;
  const std::string refusal = site_.condition.read([&] {
    const auto rejects = [&](const std::string& address) {
      return site_.lobby.outcome(address) == Line::State::rejected;
    };
    if (2 * std::ranges::count_if(addresses, rejects) > std::ssize(addresses))
      return std::string(
          "the others have another key, or none; give all the same key in RINGLET_KEY_FILE");
    return site_.lobby.mismatch();
  });
  if (!refusal.empty() && card_.past.charter.job == 0)
    site_.give_up({ErrorCode::startup, fmt::format("{} cannot join: {}", card_.name, refusal)});
}

void Seeker::explain(std::string obstacle) {
  if (!last_failure_.empty()) obstacle += "; its last try failed: " + last_failure_;
  for (const std::string& address : site_.setup.addresses) {
    const Line::State outcome = site_.condition.read([&] { return site_.lobby.outcome(address); });
    if (outcome == Line::State::rejected)
      obstacle += fmt::format("; {} has another key, or none", address);
    if (outcome == Line::State::lost)
      obstacle += fmt::format("; {} is unknown or does not answer", address);
  }
  const Time patience = (card_.past.charter.job != 0 ? 4 : 20) * site_.pace.redial;
  if (site_.now() - start_ > patience && std::exchange(last_warning_, obstacle) != obstacle)
    log(LogLevel::warning, "{} waits: {}", card_.name, obstacle);
  site_.condition.read([&] { site_.obstacle = std::move(obstacle); });
}

}  // namespace ringlet::team
