#include "collectives/control/membership.hpp"

#include "base/log.hpp"

namespace ringlet {

News Membership::take_news() {
  has_news_ = false;
  return std::exchange(news_, {});
}

void Membership::add(Recovery& recovery) {
  for (auto& [from, letter] : groups_.open(recovery.members.id, &recovery))
    deliver(contacts_[from], std::move(letter));
  advance(recovery);
  poll();
}

void Membership::remove(Recovery& recovery) {
  recovery.leave();
  recovery.advance();
  groups_.close(recovery.members.id, {recovery.failure(), recovery.vote_state()});
}

void Membership::advance(Recovery& recovery) {
  const bool was_voting = recovery.vote_state().is_voting();
  recovery.advance();
  if (was_voting && !recovery.vote_state().is_voting()) bell_.ring();
  const std::optional<Failure>& failure = recovery.failure();
  if (!failure || std::exchange(recovery.has_told_group, true)) return;
  news_.failures.push_back({recovery.members.id, recovery.error(), !failure->text.empty()});
  publish();
}

bool Membership::repeat_failure(std::uint64_t id, ProcessId to) {
  const auto repeat = [&](const std::optional<Failure>& failure) {
    if (failure) contacts_[to].send(Signal::failure, id, pack(*failure));
    return failure.has_value();
  };
  if (groups_.living.contains(id)) return repeat(groups_.living[id]->failure());
  return groups_.closed.contains(id) && repeat(groups_.closed[id].failure);
}

bool Membership::poll() {
  bool moved = false;
  auto letters = contacts_.poll(moved);
  for (auto& [from, letter] : letters) deliver(*from, std::move(letter));
  if (!letters.empty()) {
    for (const auto& [id, recovery] : groups_.living) advance(*recovery);
  }
  moved |= inquiries_.poll([this] { return nearest_processes(); });
  publish();
  return moved;
}

std::set<ProcessId> Membership::nearest_processes() const {
  std::set<ProcessId> nearest;
  for (const auto& [id, recovery] : groups_.living) {
    const Members& members = recovery->members;
    for (const int rank : nearest_in_ring(members.rank, members.size))
      nearest.insert(members.flow(rank).id);
  }
  return nearest;
}

void Membership::deliver(Contact& from, Letter letter) try {
  if (letter.signal >= Signal::question) return inquiries_.take_in(from, std::move(letter));
  const std::uint64_t id = letter.number;
  if (groups_.living.contains(id)) return groups_.living[id]->take_in(from, letter);
  if (!groups_.closed.contains(id))
    return void(groups_.early[id].emplace_back(from.id, std::move(letter)));
  if (letter.signal == Signal::vote_state && unpack<VoteState>(letter.body).is_voting())
    from.send(Signal::vote_state, id, pack(groups_.closed[id].vote_state));
} catch (const Error& error) {
  log(LogLevel::warning, "{}", error.what());
}

void Membership::tick(Duration now, Duration passed) {
  contacts_.note_time(now);
  poll();
  for (const auto& [id, recovery] : groups_.living) {
    const bool was_voting = recovery->vote_state().is_voting();
    recovery->tick(passed);
    advance(*recovery);
    if (was_voting) bell_.ring();
  }
}

void Membership::publish() {
  contacts_.list_news(news_.peers);
  if (news_.peers.empty() && news_.failures.empty()) return;
  has_news_ = true;
  bell_.ring();
}

}  // namespace ringlet
