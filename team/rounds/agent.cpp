// The team thread's life, and how it learns of the next action.
#include "team/rounds/agent.hpp"

#include "base/log.hpp"
#include "compression/checksum.hpp"
#include "compression/default_mode.hpp"

namespace ringlet::team {
namespace {

constexpr std::int64_t kNoteTag = 0;
constexpr int kSavesApart = 20;  // So writing checkpoints takes a twentieth of the time at most.

std::optional<Duration> least(std::span<const Card> cards, std::optional<Duration> Card::*option) {
  return std::ranges::min(
             cards, {},
             [&](const Card& card) { return (card.*option).value_or(Duration::max()); }).*
         option;
}

}  // namespace

std::shared_ptr<Agent> Agent::start(std::unique_ptr<Platform> platform, Setup setup) {
  auto agent =
      std::make_shared<Agent>(std::make_shared<Site>(std::move(platform), std::move(setup)));
  Scheduler& scheduler = agent->site->condition.scheduler;
  scheduler.start_thread("ringlet-team", [agent] { agent->run(); });
  scheduler.start_thread("ringlet-door", [site = agent->site] { site->lobby.run(); });
  return agent;
}

void Agent::run() {
  const DefaultFloatMode mode;
  try {
    while (epochs_.enter()) {
      try {
        serve_epoch();
      } catch (const std::exception& error) {
        recover(error);
      }
      read_desk();
    }
  } catch (const std::exception& error) {
    site->give_up({ErrorCode::system, error.what()});
  }
  epochs_.drop_out();
  site->condition.change([&] {
    site->lobby.close();
    desk.has_ended = true;
  });
}

void Agent::serve_epoch() {
  const std::vector<Card>& cards = epochs_.cards();
  actions_ = 0;
  notes_.assign(cards.size(), {.actions = UINT64_MAX});
  site->condition.change([&] {
    if (desk.welcome) return;
    Answer& welcome = desk.welcome.emplace();
    for (const Card& other : cards) {
      const bool counts =
          other.is_active || !epochs_.has_commits() || other.member == card().member;
      if (other.index == 0 && other.member == card().member)
        welcome.rank = static_cast<int>(welcome.members.size());
      if (other.index == 0 && !other.is_witness && counts) welcome.members.push_back(other.name);
    }
  });
  for (;; ++actions_) {
    const Shared situation = epochs_.view().rank() == 0 ? preside() : attend();
    const Member* const me = situation->member_at(epochs_.view().rank());
    const Action action = situation->action();
    const std::vector<const Member*> whole = situation->all_that(&Situation::is_whole);
    site->condition.read([&] { site->lobby.note_turns(whole.empty() ? 0 : whole[0]->note.turn); });
    is_only_donor_ =
        whole == std::vector{me} && !situation->all_that(&Situation::needs_pieces).empty();
    switch (action) {
      case Action::grow: growth_.begin(situation->sponsor()); break;
      case Action::finish_growing:
        if (!growth_.finish()) break;
        stop_expecting();
        column_ = {};
        return;
      case Action::ask_for_offers: ask_for_offer(*situation, me); break;
      case Action::refuse: refuse(*situation, me); break;
      case Action::start: start_run(situation, me); break;
      case Action::recount: recount(*situation, me); break;
      case Action::answer: answer_waiting(situation, me); break;
      case Action::round: run_round(situation, me); break;
      case Action::copy: copy(*situation); break;
      case Action::none:
        fail(ErrorCode::mismatch, "the chair has sent notes that call for nothing");
    }
    if (action == Action::copy) follows_round_ = false;
    while (served_.size() > 1) served_.pop_front();
  }
}

// A failure that is this process's own, such as its memory cap, would come again for ever.
void Agent::recover(const std::exception& error) {
  constexpr int kMostTries = 3;
  log(LogLevel::debug, "{}", error.what());
  const auto* const known = dynamic_cast<const Error*>(&error);
  const bool is_own = known == nullptr || known->code() == ErrorCode::invalid_argument ||
                      (known->code() == ErrorCode::system && column_ &&
                       known->ranks() == std::vector{column_.rank()});
  if (is_own && ++own_failures_ == kMostTries) site->give_up({ErrorCode::system, error.what()});

  epochs_.view().abort(error.what());
  if (column_) column_.abort(error.what());
  stop_expecting();
  if (method_) method_->abandon();
  column_ = {};
  growth_.call_off();
  const bool gives_way = site->condition.read([&] { return has_rival(); });
  if (gives_way)
    log(LogLevel::warning, "{} has met a team that has got further, and joins that", card().name);
  gives_way ? epochs_.drop_out() : epochs_.shrink();
}

/// Call with the lock held. The only member that has the state lets the others finish their copies
/// before it leaves.
bool Agent::must_leave() {
  if (!site->failure) return false;
  leaving_since_ = leaving_since_.value_or(site->now());
  return !is_only_donor_ || site->now() - *leaving_since_ > site->pace.silence;
}

/// Call with the lock held.
bool Agent::has_rival() const {
  const Status* const senior = site->lobby.senior_team();
  const Status& own = site->lobby.status();
  return senior != nullptr && senior->card.charter.job != own.card.charter.job &&
         senior->seniority() > own.seniority();
}

void Agent::read_desk() {
  std::shared_ptr<const Capture> capture;
  site->condition.read([&] {
    desk_news_ = desk.news;
    if (!method_ && desk.method) terms_ = checksum_of(desk.terms) | 1;
    method_ = desk.method;
    registers_ = desk.registers;
    capture = std::exchange(desk.capture, nullptr);
    if (!desk.query) return;
    wish_ = *std::exchange(desk.query, std::nullopt);
    if (!wish_.is_in_step) programs_turn_.reset();
  });
  if (capture) serve(std::move(capture));
}

bool Agent::lacks() const { return !programs_turn_ || *programs_turn_ < method_->oldest_turn(); }

Note Agent::write_note() {
  read_desk();
  Note note{.actions = actions_};
  const char* const reason_to_stop = site->condition.read([&] {
    note.growth = growth_.state();
    note.is_saving = desk.is_saving;
    note.save_time = desk.save_time;
    lobby_news_ = site->lobby.news();
    return must_leave() ? "it leaves the team" : has_rival() ? "it joins another team" : nullptr;
  });
  if (reason_to_stop != nullptr) fail(ErrorCode::aborted, "{}", reason_to_stop);
  growth_seen_ = note.growth;
  if (!method_) return note;
  note.terms = terms_;
  note.traits = method_->traits();
  note.registers = registers_;

  note.wish = wish_.wish;
  note.is_in_step = wish_.is_in_step;
  note.is_active = is_active_;
  note.is_current = programs_turn_ == method_->turn();
  note.lacks = lacks();
  note.has_brief = !wish_.brief.empty();
  note.work = wish_.work;
  note.is_weighted = wish_.is_weighted;
  note.offer_turn = wish_.offer.turn;
  note.offer_digest = wish_.offer.digest;
  note.offers_registered = wish_.offer.registered != nullptr;

  note.pieces = pieces_;
  note.all_pieces = method_->pieces();
  note.turn = method_->turn();
  note.oldest_turn = pieces_ > 0 ? method_->oldest_turn() : 0;
  note.parts_left = method_->parts_left();
  note.is_fresh = start_digest_.has_value();
  note.start_digest = start_digest_.value_or(0);
  note.shares = shares_;

  if (!served_.empty()) note.serves = served_.back().first;
  if (const Capture* capture = fetch_.whole ? fetch_.whole.get() : fetch_.partial.get())
    note.fetches = {fetch_.id, capture->turn, capture->bytes.view().size()};
  note.has_fetched = fetch_.whole != nullptr;
  note.batch = batch_;
  return note;
}

/// Starts `request_`.
void Agent::expect(const Call& call) {
  site->condition.read([&] { has_arrived_ = false; });
  request_ = epochs_.view().start(call, [this](const Error* /*error*/) {
    site->condition.change([&] { has_arrived_ = true; });
  });
  is_expecting_ = true;
}

/// True if `request_` has ended. It throws if that has failed.
bool Agent::await_news(Time most) {
  site->condition.wait(
      [&] {
        return has_arrived_ || must_leave() || desk.news != desk_news_ ||
               site->lobby.news() != lobby_news_ || growth_.state() != growth_seen_;
      },
      std::min(most, 4 * site->pace.redial));
  return site->condition.read([&] { return std::exchange(has_arrived_, false); });
}

Agent::Shared Agent::preside() {
  // The newest checkpoint may be that of a founder that is slow to start.
  constexpr Duration kTimeForFounders = std::chrono::minutes(5);
  const std::optional<Duration> interval = least(epochs_.cards(), &Card::checkpoint_interval);
  std::optional<Duration> deadline = least(epochs_.cards(), &Card::round_deadline);
  if (deadline && interval && !epochs_.has_commits())
    deadline = std::max(*deadline, kTimeForFounders);
  while (true) {
    if (!is_expecting_ && notes_.size() > 1)
      expect(receive(&arriving_, sizeof arriving_, DataType::byte, kAnySource, kNoteTag));
    const Time now = site->now();
    Note& own = notes_[0] = write_note();
    own.follows_round = follows_round_;
    own.is_overdue = deadline && quorum_since_ && now - *quorum_since_ >= *deadline;
    const Time longest_save = std::ranges::max(notes_, {}, &Note::save_time).save_time;
    own.is_checkpoint_due =
        interval && now - last_checkpoint_ >= std::max<Time>(*interval, kSavesApart * longest_save);
    if (std::ranges::all_of(notes_, [&](const Note& note) { return note.actions == actions_; })) {
      auto situation =
          std::make_shared<const Situation>(epochs_.cards(), notes_, epochs_.has_commits());
      const bool is_timed = deadline && situation->has_quorum();
      quorum_since_ = is_timed ? std::optional(quorum_since_.value_or(now)) : std::nullopt;
      if (situation->action() != Action::none) {
        epochs_.view().run(broadcast(notes_.data(), notes_.data(), notes_.size() * sizeof(Note),
                                     DataType::byte, 0));
        return situation;
      }
    }
    const bool has_timer = deadline && quorum_since_ && !own.is_overdue;
    if (!await_news(has_timer ? *quorum_since_ + *deadline - now : Time::max())) continue;
    is_expecting_ = false;
    notes_.at(request_.wait().source) = arriving_;
  }
}

Agent::Shared Agent::attend() {
  Communicator& view = epochs_.view();
  std::optional<Note> sent;
  expect(broadcast(notes_.data(), notes_.data(), notes_.size() * sizeof(Note), DataType::byte, 0));
  do {
    const Note note = write_note();
    if (std::exchange(sent, note) != note)
      view.run(send(&note, sizeof note, DataType::byte, 0, kNoteTag));
  } while (!await_news(Time::max()));
  is_expecting_ = false;
  request_.wait();
  return std::make_shared<const Situation>(epochs_.cards(), notes_, epochs_.has_commits());
}

void Agent::stop_expecting() {
  request_ = {};
  is_expecting_ = false;
  site->condition.read([&] { has_arrived_ = false; });
}

void Agent::describe(Card& card) const {
  const bool needs_program = method_ && method_->traits().replays && registers_;
  card.has_state = will_have_state_ || (is_whole() && !(needs_program && lacks()));
  card.is_active = is_active_;
}

void Agent::drop_change() {
  will_have_state_ = false;
  if (method_) method_->drop_change();
}

void Agent::lose_pieces() {
  pieces_ = 0;
  shares_.reset();
}

void Agent::fall_behind(bool is_another_job) {
  lose_pieces();
  start_digest_.reset();
  is_active_ = false;
  served_.clear();
  if (!is_another_job) return;
  programs_turn_.reset();
  fetch_ = {};
}

}  // namespace ringlet::team
