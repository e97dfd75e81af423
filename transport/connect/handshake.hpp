// Turns a bootstrap into links: shared memory exactly where attaching works, UCX elsewhere.
#pragma once

#include "base/fair_mutex.hpp"
#include "topology/topology.hpp"
#include "transport/connect/bootstrap/bootstrap.hpp"
#include "transport/flow/transport.hpp"

namespace ringlet {

/// A rank of a communicator. All but `peer` is the same on every rank.
struct Member {
  Flow* peer;  ///< Null for this process.
  Location location;
  std::shared_ptr<const Fabric> fabric;
  int crowding;      ///< Ranks per CPU on its machine, rounded up.
  std::size_t tile;  ///< The message size that suits its caches and its slots.
};

struct Roster {
  std::uint64_t id;  ///< Shared by these ranks, and by no others.
  int rank;
  std::vector<Member> members;
};

/// Collective. What goes wrong on one rank, such as its `problem` so far, is thrown on all.
/// The caller holds the mutex that guards the transport. It is let go while waiting.
Roster shake_hands(Transport& transport, FairMutex& mutex, const Bootstrap& bootstrap,
                   const Settings& settings, const std::string& problem);

}  // namespace ringlet
