// Finds a communicator's ranks that have died or fallen silent. The control lock guards it.
//
// A rank always watches the ranks before and after it in the ring, and also those that it waits
// for. When one of the first two has been silent for a quarter of the peer timeout, it pings all
// ranks, so that all ranks behind one cut link are found at about the same time. A rank is lost
// after the peer timeout plus a grace time, in which connections come back after a cut.
//
// Silence, resets and refusals never prove a death. These do: the goodbye that a process sends at
// exit; for a neighbour, the kernel's release of its lock; and between hosts, the orderly end of
// its control stream, if its port then refuses a new one or, where it cannot be called, it does not
// call back. So a dead rank stays in the quorum's count if all ranks with a stream to it die too,
// or if a new process takes its port at once. A dead rank counts as dead only once the ranks that
// it had expelled are lost too. That is why ranks need not have equal timeouts.
#pragma once

#include "collectives/control/contacts.hpp"
#include "collectives/control/lost_ranks.hpp"
#include "collectives/group/members.hpp"
#include "topology/nearest.hpp"

namespace ringlet {

class Liveness {
 public:
  /// Connects to the nearest remote ranks, since only a stream that exists can prove a death.
  Liveness(const Members& members, const LostRanks& lost, const Settings& settings,
           Contacts& contacts);
  /// Whether the streams to the nearest ranks are made, or never will be.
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
  std::map<int, Duration> watched_;  // When the watch on each rank began.
  bool has_pinged_all_ = false;
  std::uint64_t expulsions_seen_ = 0;
};

}  // namespace ringlet
