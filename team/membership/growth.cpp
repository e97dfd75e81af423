#include "team/membership/growth.hpp"

#include "aggregation/consensus.hpp"
#include "base/log.hpp"
#include "collectives/api/failure_scope.hpp"
#include "team/membership/seeker.hpp"

namespace ringlet::team {

Growth::State Growth::state() {
  if (attempt_) return attempt_->state;
  if (const std::uint64_t news = site_->lobby.news(); std::exchange(news_seen_, news) != news)
    has_guests_ = !guests().empty();
  return has_guests_ && site_->now() >= next_try_ ? State::wanted : State::none;
}

// After a failure, guests are admitted one at a time, so that a faulty one cannot keep all out.
std::vector<Visitor> Growth::guests() const {
  std::vector<Visitor> guests = site_->lobby.visitors();
  std::erase_if(guests, [&](const Visitor& one) {
    return std::ranges::count(epochs_.cards(), one.status.card.process, &Card::process) > 0;
  });
  guests = whole_seekers(std::move(guests));
  if (failures_ == 0 || guests.empty()) return guests;
  const MemberId chosen = guests[failures_ % guests.size()].status.card.member;
  std::erase_if(guests, [&](const Visitor& one) { return one.status.card.member != chosen; });
  return guests;
}

void Growth::begin(int sponsor) {
  Communicator& view = epochs_.view();
  std::vector<LineId> lines;
  is_sponsor_ = view.rank() == sponsor;
  if (is_sponsor_) {
    for (const Visitor& guest : site_->condition.read([&] { return guests(); }))
      lines.push_back(guest.line);
  }
  int count = static_cast<int>(lines.size());
  aggregation::copy_from_rank(view, sponsor, std::span(&count, 1));
  news_seen_.reset();
  if (count == 0) return;

  auto attempt = std::make_shared<Attempt>(*site_);
  attempt->team = FailureScope::tie(view.duplicate(), view);
  site_->condition.scheduler.start_thread("ringlet-meeting", [=, site = site_,
                                                              charter = epochs_.charter()] {
    try {
      attempt->grown =
          attempt->meeting.take_in(attempt->team, sponsor, count, {.charter = charter}, lines);
    } catch (const std::exception& error) {
      log(LogLevel::debug, "a newcomer was not taken in: {}", error.what());
      attempt->team.abort(error.what());
    }
    site->condition.change([&] { attempt->state = attempt->grown ? State::ready : State::failed; });
  });
  attempt_ = std::move(attempt);
}

bool Growth::finish() {
  const bool is_ready = site_->condition.read([&] { return state(); }) == State::ready;
  if (!epochs_.view().agree(is_ready)) {
    call_off();
    return false;
  }
  epochs_.move_to(std::move(std::exchange(attempt_, nullptr)->grown));
  failures_ = 0;
  news_seen_.reset();
  return true;
}

void Growth::call_off() {
  news_seen_.reset();
  if (!attempt_) return;
  site_->condition.change([&] { attempt_->meeting.is_called_off = true; });
  std::exchange(attempt_, nullptr)->team.abort("the meeting is called off");
  if (is_sponsor_)
    next_try_ = site_->now() + std::min<std::uint64_t>(++failures_, 16) * site_->pace.redial;
}

}  // namespace ringlet::team
