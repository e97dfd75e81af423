#include "collectives/control/liveness.hpp"

#include "base/text.hpp"

namespace ringlet {

Liveness::Liveness(const Members& members, const LostRanks& lost, const Settings& settings,
                   Contacts& contacts)
    : members_(members), lost_(lost), settings_(settings), state_(contacts.state()) {
  contacts.redial_within(settings.peer_timeout);
  for (int rank = 0; rank < members.size; ++rank)
    contacts_.push_back(rank == members.rank ? nullptr : &contacts[members.flow(rank).id]);
  for (const int rank : nearest_in_ring(members.rank, members.size)) {
    if (!contact(rank).is_in_touch()) contact(rank).watch({});
  }
}

bool Liveness::has_met_the_nearest() const {
  return std::ranges::all_of(nearest_in_ring(members_.rank, members_.size), [&](int rank) {
    const Contact& other = contact(rank);
    return other.is_neighbour() || other.answers() > 0 || other.news().has_ended ||
           other.news().may_have_left || other.expelled_as != PeerStatus::present;
  });
}

std::vector<Loss> Liveness::look(std::span<const int> awaited, Phase phase) {
  watch(awaited, phase);
  std::vector<Loss> losses;
  const auto judge = [&](int rank) {
    const PeerStatus status = has_left(rank, phase) ? PeerStatus::present : status_of(rank);
    if (status > lost_.status(rank)) losses.push_back({rank, status});
  };
  // A process that one communicator expels is lost to all the others.
  if (std::exchange(expulsions_seen_, state_.expulsions) == state_.expulsions &&
      phase != Phase::voting) {
    for (const auto& [rank, since] : watched_) judge(rank);
    return losses;
  }
  for (int rank = 0; rank < members_.size; ++rank) {
    if (rank == members_.rank) continue;
    contact(rank).check_soon();
    judge(rank);
  }
  return losses;
}

void Liveness::watch(std::span<const int> awaited, Phase phase) {
  const std::map<int, Duration> before = std::exchange(watched_, {});
  const auto add = [&](int rank, bool is_awaited) {
    if (rank == members_.rank || !lost_.is_present(rank) || has_left(rank, phase)) return;
    if (!is_awaited && contact(rank).news().may_have_left) return;
    const auto old = before.find(rank);
    watched_.emplace(rank, old != before.end() ? old->second : state_.now);
  };
  for (const int rank : awaited) add(rank, true);
  for (const auto& [rank, since] : before) {
    if (contact(rank).silent_since()) add(rank, false);
  }
  bool suspects = false;
  for (const int step : {1, -1}) {
    const int rank = lost_.next(members_.rank, step);
    add(rank, false);
    suspects |= silence_of(rank) > settings_.peer_timeout / 4;
  }
  if (!std::exchange(has_pinged_all_, suspects) && suspects) {
    for (const int rank : lost_.present()) {
      add(rank, false);
      if (watched_.contains(rank)) contact(rank).watch({});
    }
  }
  for (const auto& [rank, since] : watched_) contact(rank).watch(settings_.heartbeat);
}

// Silence counts from the first ping that got no answer, which went out after any cut began.
Duration Liveness::silence_of(int rank) const {
  const auto watch = watched_.find(rank);
  if (watch == watched_.end() || settings_.peer_timeout.count() == 0) return {};
  return state_.now - std::max(watch->second, contact(rank).silent_since().value_or(state_.now));
}

PeerStatus Liveness::status_of(int rank) {
  const Contact& other = contact(rank);
  if (const auto since = other.expelled_us_at()) {
    // That rank is telling the others that it has expelled us. If our word that we have lost it
    // reached them first, they would expel both ranks.
    constexpr Duration kHeadStart{300};
    if (state_.now - *since >= kHeadStart) return PeerStatus::silent;
    expulsions_seen_ = 0;  // So that the next look comes back to it.
    return PeerStatus::present;
  }
  // A dead rank may have committed steps without the ranks that it had expelled. They must not
  // leave it out of their count, so we call it dead only once we no longer talk to them.
  const auto would_hear = [&](ProcessId id) {
    const int member = members_.rank_of(id);
    return member >= 0 && lost_.is_present(member) &&
           generation_in(id) >= generation_of(members_[rank].identity, members_[member].identity);
  };
  if (other.has_proof() && std::ranges::none_of(other.expelled(), would_hear))
    return PeerStatus::dead;
  // After a cut, the streams take up to three redial times, some ticks and two round trips to come
  // back. A round trip may be half as long again as the one measured.
  const Duration grace = 3 * state_.redial_time + Duration(150) + other.time_to_set_up() +
                         std::chrono::ceil<Duration>(3 * other.news().round_trip);
  if (silence_of(rank) > settings_.peer_timeout + grace) return PeerStatus::silent;
  const bool is_gone = other.has_proof() || other.news().has_ended;
  return std::max(other.expelled_as, is_gone ? PeerStatus::unreachable : PeerStatus::present);
}

bool Liveness::has_left(int rank, Phase phase) const {
  const PeerNews news = contact(rank).news();
  return phase == Phase::healthy &&
         (excused_.contains(rank) || (news.said_goodbye && !news.has_expelled_us));
}

std::string Liveness::explain(const Loss& loss) const {
  const PeerNews news = contact(loss.rank).news();
  if (news.has_expelled_us) return "has expelled this process";
  if (news.said_goodbye || news.has_ended) return news.said_goodbye ? "left" : "died";
  if (loss.status != PeerStatus::silent)
    return loss.status == PeerStatus::dead ? "died or left" : "was expelled";
  const Contact& other = contact(loss.rank);
  const bool never_answered = !other.is_neighbour() && other.is_in_touch() && other.answers() == 0;
  return fmt::format(
      "has been silent for {} (RINGLET_PEER_TIMEOUT){}", format_duration(settings_.peer_timeout),
      never_answered ? ", and never answered on its port (a firewall? See RINGLET_PORT)" : "");
}

}  // namespace ringlet
