// A communicator's ranks, and the channels to them. The data lock guards the channels and
// `partners`. The rest never changes.
#pragma once

#include "base/wire.hpp"
#include "topology/topology.hpp"
#include "transport/connect/handshake.hpp"
#include "transport/flow/channel.hpp"

namespace ringlet {

/// The first byte of a notice.
enum class Notice : std::uint8_t { report, offer, accept, refund };

class Members {
 public:
  Members(Roster roster, std::string name);

  const Member& operator[](int rank) const { return members_[rank]; }
  Flow& flow(int rank) const { return *members_[rank].flow; }
  /// Negative for a process that is no member.
  int rank_of(ProcessId process) const;
  /// "rank 3 (host1)".
  std::string describe(int other) const;

  Channel& channel(int rank, int lane) {
    Channel* open = channels_[rank * kChannelsPerPeer + lane];
    return open != nullptr ? *open : open_channel(rank, lane);
  }
  void close_channels();
  /// The longest round trip measured from this rank to a peer.
  Microseconds round_trip() const;

  template <class Body>
  void notify(int rank, Notice notice, const Body& body) const {
    static_assert(sizeof notice + sizeof body <= kInlineBytes);
    flow(rank).notify(id, pack(notice, body));
  }

  const std::uint64_t id;
  const std::string name;
  const int rank;
  const int size;
  const Topology topology;
  const std::size_t tile;  ///< The most bytes in one message.
  const bool uses_network;
  /// For each rank, whether data has been sent to it or expected from it.
  std::vector<bool> partners;

 private:
  Channel& open_channel(int other, int lane);

  std::vector<Member> members_;
  std::unordered_map<ProcessId, int> ranks_;
  std::vector<Channel*> channels_;
};

}  // namespace ringlet
