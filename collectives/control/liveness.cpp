#include "collectives/control/liveness.hpp"

#include "base/text.hpp"

namespace ringlet {

Liveness::Liveness(const Members& members, const LostRanks& roll, const Settings& settings,
                   const Transport& transport)
    : members_(members), lost_ranks_(roll), settings_(settings), transport_(transport) {
  for (const int rank : nearest()) {
    if (!members_.peer(rank).was_pinged()) members_.peer(rank).ping();
  }
}

std::vector<int> Liveness::nearest() const {
  constexpr int kEachWay = 8;
  std::vector<int> ranks;
  for (int distance = 1; distance <= std::min(kEachWay, members_.size / 2); ++distance) {
    for (const int step : {distance, members_.size - distance}) {
      const int rank = (members_.rank + step) % members_.size;
      if (!members_.peer(rank).is_neighbour) ranks.push_back(rank);
    }
  }
  return ranks;
}

bool Liveness::has_met_the_nearest() const {
  return std::ranges::all_of(nearest(), [&](int rank) {
    const Flow& peer = members_.peer(rank);
    return peer.status() != PeerStatus::present || peer.has_answered();
  });
}

std::vector<Loss> Liveness::look(std::span<const int> awaited, Phase phase, Duration now) {
  if (has_just_woken()) woke_ = now;
  last_look_ = Clock::now();
  if (woke_ && phase == Phase::healthy && now - *woke_ > settings_.peer_timeout) woke_.reset();

  watch(awaited, phase, now);
  std::vector<Loss> losses;
  const auto judge = [&](int rank) {
    // A rank that has given this one up is telling the others. If they heard first that this one
    // has lost it, they would drop both.
    constexpr Duration kHeadStart{300};
    if (const auto since = members_.peer(rank).expelled_us_at();
        since && now - *since < kHeadStart) {
      expulsions_seen_ = 0;  // So that the next look comes back to it.
      return;
    }
    const PeerStatus status = has_left(rank, phase) ? PeerStatus::present : status_of(rank, now);
    if (status > lost_ranks_.status(rank)) losses.push_back({rank, status});
  };

  // A process that one communicator gives up is lost to all the others.
  const std::uint64_t expulsions = transport_.expulsions();
  if (std::exchange(expulsions_seen_, expulsions) == expulsions && phase != Phase::voting) {
    for (const auto& [rank, since] : watched_) judge(rank);
    return losses;
  }
  for (int rank = 0; rank < members_.size; ++rank) {
    if (rank == members_.rank) continue;
    members_.peer(rank).check_soon();
    judge(rank);
  }
  return losses;
}

void Liveness::watch(std::span<const int> awaited, Phase phase, Duration now) {
  const std::map<int, Duration> before = std::exchange(watched_, {});
  const auto add = [&](int rank) {
    if (rank == members_.rank || !lost_ranks_.has(rank) || has_left(rank, phase)) return;
    const auto old = before.find(rank);
    watched_.emplace(rank, old != before.end() ? old->second : now);
  };
  for (const int rank : awaited) add(rank);
  for (const int step : {1, -1}) {
    const int rank = lost_ranks_.next(members_.rank, step);
    add(rank);
    if (!roll_call_ && watched_.contains(rank) && settings_.peer_timeout.count() > 0 &&
        now - silent_since(rank) > settings_.peer_timeout / 2) {
      roll_call_ = {rank, silent_since(rank), now};
    }
  }
  if (roll_call_) call_the_roll(now);
  for (const auto& [rank, since] : watched_) members_.peer(rank).watch(now, settings_.heartbeat);
}

// A rank that does not answer is taken to have been silent for as long as the suspect.
void Liveness::call_the_roll(Duration now) {
  const auto has_answered = [&](int rank) {
    return members_.peer(rank).last_heard() > roll_call_->began;
  };
  bool open = false;
  if (!has_answered(roll_call_->suspect)) {
    for (const int rank : lost_ranks_.present()) {
      if (rank == members_.rank || has_answered(rank)) continue;
      Flow& peer = members_.peer(rank);
      if (now == roll_call_->began) peer.watch(now, {});
      watched_[rank] = roll_call_->silent_since;
      open |= peer.status() == PeerStatus::present && !excused_.contains(rank);
    }
  }
  if (!open) roll_call_.reset();
}

Duration Liveness::silent_since(int rank) const {
  return std::max(watched_.at(rank), members_.peer(rank).last_heard());
}

PeerStatus Liveness::status_of(int rank, Duration now) const {
  const Flow& peer = members_.peer(rank);
  if (peer.status() == PeerStatus::present) {
    const bool overdue = settings_.peer_timeout.count() > 0 && watched_.contains(rank) &&
                         now - silent_since(rank) > settings_.peer_timeout;
    return overdue ? PeerStatus::silent : PeerStatus::present;
  }
  if (peer.is_neighbour || peer.said_goodbye) return peer.status();
  // While this rank was away, the others may have given it up, finished and closed their
  // connections. And TCP itself gives up a cut link in the end, unless we have by then.
  const Duration too_long = transport_.network()->patience() * 2 / 3;
  const bool patient = settings_.peer_timeout.count() == 0 || settings_.peer_timeout > too_long;
  const bool in_doubt = woke_ || (patient && now - peer.last_heard() > too_long);
  return in_doubt ? std::min(peer.status(), PeerStatus::silent) : peer.status();
}

bool Liveness::has_left(int rank, Phase phase) const {
  return phase == Phase::healthy &&
         (excused_.contains(rank) || members_.peer(rank).may_have_left());
}

// A roll call gives a rank half the peer timeout to answer.
bool Liveness::has_just_woken() const {
  return settings_.peer_timeout.count() > 0 &&
         Clock::now() - last_look_ > settings_.peer_timeout * 2 / 5;
}

bool Liveness::was_away() const { return woke_ || has_just_woken(); }

std::string Liveness::explain(const Loss& loss) const {
  if (const std::string_view seen = members_.peer(loss.rank).fault(); !seen.empty())
    return std::string(seen);
  if (loss.status != PeerStatus::silent)
    return loss.status == PeerStatus::dead ? "died or left" : "was given up";
  return fmt::format("has been silent for {} (RINGLET_PEER_TIMEOUT)",
                     format_duration(settings_.peer_timeout));
}

}  // namespace ringlet
