// Finds the ranks that have died or fallen silent.
//
// A rank always watches its two neighbours in the ring of ranks, and besides those that it waits
// for. When a neighbour has been silent for half the peer timeout, it calls the roll, so that all
// ranks behind one cut link are found at once.
#pragma once

#include <set>

#include "collectives/control/lost_ranks.hpp"
#include "collectives/group/members.hpp"

namespace ringlet {

class Liveness {
 public:
  using Clock = std::chrono::steady_clock;

  /// It greets the nearest remote ranks, since only a connection that exists can prove a death.
  Liveness(const Members& members, const LostRanks& roll, const Settings& settings,
           const Transport& transport);
  /// Whether those connections are made, or never will be.
  bool has_met_the_nearest() const;
  /// The rank has closed the communicator, so what becomes of it no longer matters.
  void excuse(int rank) { excused_.insert(rank); }

  /// A communicator that is made after a long stop has the same doubts as its parent.
  void inherit(const Liveness& parent) {
    last_look_ = parent.last_look_;
    woke_ = parent.woke_;
  }

  enum class Phase : std::uint8_t {
    healthy,  ///< A rank that leaves in good order is no loss.
    failed,
    voting,  ///< Every death counts, watched or not.
  };
  /// Call it every tick. Returns what the roll does not have yet.
  std::vector<Loss> look(std::span<const int> awaited, Phase phase, Duration now);

  /// Whether this process has lately been stopped for so long that it may have been given up.
  bool was_away() const;
  /// "died", "has been silent for 30s".
  std::string explain(const Loss& loss) const;

 private:
  struct RollCall {
    int suspect;
    Duration silent_since;
    Duration began;
  };

  std::vector<int> nearest() const;
  void watch(std::span<const int> awaited, Phase phase, Duration now);
  void call_the_roll(Duration now);
  Duration silent_since(int rank) const;
  PeerStatus status_of(int rank, Duration now) const;
  bool has_left(int rank, Phase phase) const;
  bool has_just_woken() const;

  const Members& members_;
  const LostRanks& lost_ranks_;
  const Settings& settings_;
  const Transport& transport_;
  std::set<int> excused_;
  std::map<int, Duration> watched_;  // Since when.
  std::optional<RollCall> roll_call_;
  std::uint64_t expulsions_seen_ = 0;
  Clock::time_point last_look_ = Clock::now();
  std::optional<Duration> woke_;
};

}  // namespace ringlet
