#include "collectives/control/contacts.hpp"

#include "base/descriptor.hpp"
#include "base/wire.hpp"

namespace ringlet {

using namespace std::chrono_literals;

void Contacts::forget(ProcessId id) {
  if (const auto contact = all_.extract(id)) std::erase(state_.active, &contact.mapped());
}

void Contacts::redial_within(Duration peer_timeout) {
  if (peer_timeout > 0s)
    state_.redial_time = std::clamp<Duration>(peer_timeout / 8, 20ms, state_.redial_time);
}

// Once a second, checks even the neighbours that nobody watches, since a dead one may hold our
// shared-memory slots.
void Contacts::note_time(Duration now) {
  if (std::exchange(state_.now, now) / 1s != now / 1s)
    std::ranges::for_each(state_.active, &Contact::check_soon);
}

std::vector<std::pair<Contact*, Letter>> Contacts::poll(bool& moved) {
  bool is_short = false;
  const auto with_descriptors = [&](const auto& work) {
    try {
      work();
    } catch (const Error&) {
      is_short = true;
    }
  };
  with_descriptors([&] {
    while (auto stream = links_.accept()) strangers_.push_back({std::move(stream), state_.now});
  });
  for (auto stranger = strangers_.begin(); stranger != strangers_.end();)
    stranger = is_done_with(*stranger) ? strangers_.erase(stranger) : std::next(stranger);
  for (Contact* contact : state_.active) with_descriptors([&] { moved |= contact->poll(); });
  short_since_ = is_short ? std::optional(short_since_.value_or(state_.now)) : std::nullopt;
  return std::exchange(state_.letters, {});
}

bool Contacts::is_done_with(Stranger& stranger) try {
  constexpr Duration kTimeToSayHello = 10s;
  const Stream::State state = stranger.stream->read(stranger.bytes, false);
  std::string_view bytes = stranger.bytes;
  const std::optional<Letter> first = Letter::take(bytes);
  if (!first) return state != Stream::State::open || state_.now - stranger.since > kTimeToSayHello;
  const auto hello = unpack<Hello>(first->body);
  const bool is_forgotten =
      !all_.contains(hello.from) && std::ranges::count(state_.expelled, hello.from) > 0;
  if (first->signal == Signal::hello && hello.to == id_towards(state_.id, hello.from) &&
      !is_forgotten)
    (*this)[hello.from].adopt(std::move(stranger.stream), std::move(stranger.bytes));
  return true;
} catch (const Error&) {
  return true;
}

void Contacts::list_news(std::vector<std::pair<ProcessId, PeerNews>>& news) {
  for (Contact* contact : state_.active) {
    if (contact->news() != contact->told)
      news.emplace_back(contact->id, contact->told = contact->news());
  }
}

std::string_view Contacts::shortage() const {
  return short_since_ && state_.now - *short_since_ > 2 * state_.redial_time ? kFewDescriptors : "";
}

void Contacts::expel(std::span<const std::pair<Contact*, PeerStatus>> processes) {
  const std::size_t before = state_.expelled.size();
  for (const auto& [contact, status] : processes) {
    if (contact->expelled_as == PeerStatus::present) state_.expelled.push_back(contact->id);
    contact->expelled_as = std::max(contact->expelled_as, status);
    // Opens a stream, whose hello tells the process of its expulsion.
    if (!contact->is_in_touch()) contact->watch({});
  }
  if (state_.expelled.size() == before) return;
  ++state_.expulsions;
  for (Contact* contact : state_.active)
    contact->announce(std::span(state_.expelled).subspan(before));
}

void Contacts::say_goodbye() {
  for (Contact* contact : state_.active) contact->send(Signal::goodbye, 0);
}

}  // namespace ringlet
