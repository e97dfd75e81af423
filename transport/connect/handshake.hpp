// Turns a bootstrap into links: shared memory exactly where attaching works, the network elsewhere.
//
// The ranks make four exchanges over the bootstrap, or only the first two within one host:
// 1. their cards, and the settings that all must share;
// 2. with whom each can share memory, and the addresses at which it listens;
// 3. whom its probes did not reach, and the round trips to those that they did;
// 4. their UCX addresses.
#pragma once

#include "topology/topology.hpp"
#include "transport/connect/networking.hpp"

namespace ringlet {

/// A rank of a communicator. All but `flow` and `workers` is the same on every rank.
struct Member {
  std::shared_ptr<Flow> flow;  ///< Null for this process.
  Location location;
  std::shared_ptr<const Fabric> fabric;
  int crowding;             ///< Ranks per CPU on its machine, rounded up.
  std::size_t tile;         ///< The message size that suits its caches and its slots.
  std::size_t workers = 0;  ///< For this process: the threads that it may add for long arithmetic.
  Identity identity = {};
};

struct Roster {
  std::uint64_t id;  ///< Shared by these ranks, and by no others.
  int rank;
  std::vector<Member> members;
};

using ListExpelled = std::function<std::vector<ProcessId>()>;

/// Collective. An error on one rank is thrown on all, and so is `problem`, an error from before
/// this call. `expelled` lists the processes that this one has expelled. The caller holds the data
/// lock, which is released while waiting.
Roster shake_hands(SystemLinks& links, Transport& transport, FairMutex& mutex,
                   const Introduce& introduce, const Bootstrap& bootstrap, const Settings& settings,
                   const ListExpelled& expelled, const std::string& problem);

}  // namespace ringlet
