// The part of init that connects ranks that share no memory. Each rank listens and offers its
// addresses. Probes show which of those work, so dead NICs and container bridges do no harm. Only
// then is UCX started, on the devices that were reached, for the pairs that it can serve.
//
// A pair uses streams instead if its data must be encrypted, if only one side can call, or if one
// is reached only at a forwarded address or at a device's second address, which UCX cannot use.
#pragma once

#include "transport/connect/devices.hpp"
#include "transport/connect/probes.hpp"
#include "transport/connect/rounds.hpp"
#include "transport/flow/transport.hpp"
#include "transport/links/system_links.hpp"

namespace ringlet {

/// Tells the control thread how to reach a process. A neighbour's Dial is called at once.
using Introduce = std::function<void(ProcessId id, bool is_neighbour, Dial dial)>;

class Networking {
 public:
  /// `ids` and `stacks` are by rank.
  Networking(SystemLinks& links, Transport& transport, Rounds& rounds, const Settings& settings,
             std::vector<ProcessId> ids, std::vector<NetworkStack> stacks);

  /// Returns the addresses to offer. `local_processes` is how many the launcher has started on this
  /// host.
  std::vector<Offer> listen(std::size_t local_processes);

  /// The longest round trips from this host: within its slice, and to another slice.
  using RoundTrips = std::array<std::chrono::microseconds, 2>;
  /// Collective. Probes the paths, and throws on all ranks if two cannot connect. Both ends of a
  /// failed probe are then tried with every rank. `remote` lists the ranks that share no memory
  /// with this one. `offers` and `slices` are indexed by rank.
  std::vector<RoundTrips> prove(const std::vector<int>& remote,
                                const std::vector<std::vector<Offer>>& offers,
                                const std::vector<int>& slices);
  /// Collective. It fills in the flows to the remote ranks. `slice_mates` are known to be in this
  /// rank's slice.
  void connect(std::vector<std::shared_ptr<Flow>>& flows, std::set<int> slice_mates,
               const Introduce& introduce);

 private:
  struct Findings;

  bool is_here(int rank) const { return stacks_[rank].id == stacks_[me_].id; }
  std::vector<int> ports_to_try() const;
  int port_for_ucx() const;
  std::vector<Offer> advertised(int port) const;
  std::vector<Offer> worth_trying(int rank, std::vector<Offer> offers) const;
  Findings probe_ranks(const std::function<bool(int rank)>& is_due);
  void note(const std::vector<Findings>& all);
  bool must_encrypt(int rank) const;
  bool suits_ucx(int rank) const;
  std::vector<std::string> reached_devices() const;
  std::vector<Rail*> start_ucx();

  SystemLinks& links_;
  Switchboard& switchboard_ = links_.switchboard;
  Transport& transport_;
  Rounds& rounds_;
  const Settings& settings_;
  const int me_ = rounds_.bootstrap.rank;
  const std::vector<ProcessId> ids_;
  const std::vector<NetworkStack> stacks_;
  std::vector<std::vector<int>> hosts_;  // The ranks of each stack.
  std::size_t my_host_ = 0;
  const Instant start_ = Instant::clock::now();
  int local_rank_ = 0;
  int local_size_ = 0;

  std::vector<std::shared_ptr<Path>> paths_;  // By rank.
  std::vector<int> remote_;
  std::vector<int> slices_;
  std::set<int> slice_mates_;
  std::map<std::pair<int, int>, Miss> misses_;  // By the caller and the rank that it called.
};

}  // namespace ringlet
