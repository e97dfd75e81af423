// Finds a communicator's ranks that have died or fallen silent. The control lock guards it.
//
// A rank always watches its two neighbours in the ring of ranks, and besides those that it waits
// for. When a neighbour has been silent for a quarter of the peer timeout, it pings all ranks, so
// that all those behind one cut link are found at about the same time.
#pragma once

#include "collectives/control/contacts.hpp"
#include "collectives/control/lost_ranks.hpp"
#include "collectives/group/members.hpp"
#include "topology/nearest.hpp"

namespace ringlet {

class Liveness {
 public:
  /// It greets the nearest remote ranks, since only a stream that exists can prove a death.
  Liveness(const Members& members, const LostRanks& lost, const Settings& settings,
           Contacts& contacts);
  /// Whether those streams are made, or never will be.
  bool has_met_the_nearest() const;
  Contact& contact(int rank) const { return *contacts_[rank]; }
  /// The rank has closed the communicator, so what becomes of it no longer matters.
  void excuse(int rank) { excused_.insert(rank); }

  enum class Phase : std::uint8_t {
    healthy,  ///< A rank that leaves in good order is no loss.
    failed,
    voting,  ///< Every death counts, watched or not.
  };
  /// Call it every tick. Returns the losses that are news.
  std::vector<Loss> look(std::span<const int> awaited, Phase phase);
  /// "died", "has been silent for 30s".
  std::string explain(const Loss& loss) const;

 private:
  void watch(std::span<const int> awaited, Phase phase);
  Duration silence_of(int rank) const;
  PeerStatus status_of(int rank);
  bool has_left(int rank, Phase phase) const;

  const Members& members_;
  const LostRanks& lost_;
  const Settings& settings_;
  const ControlState& state_;
  std::vector<Contact*> contacts_;
  std::set<int> excused_;
  std::map<int, Duration> watched_;  // Since when.
  bool has_pinged_all_ = false;
  std::uint64_t expulsions_seen_ = 0;
};

}  // namespace ringlet
