// The metrics that are labelled with a peer. The data lock guards them.
#pragma once

#include <ringlet/metrics.hpp>

#include <map>

#include "transport/links.hpp"

namespace ringlet::observe {

class PeerMetrics {
 public:
  /// `peer` is the rank that a stalled call waits for.
  void add_stall(int rank, int peer, double seconds) {
    series("ringlet_peer_stall_seconds_total", "Time in which a call stood still for this peer.",
           rank, "peer", std::to_string(peer))
        .add(seconds);
  }

  void add_link(int rank, const std::string& host, const TcpCounts& counts) {
    const auto add = [&](const char* name, const char* help, double amount) {
      series(name, help, rank, "peer_host", host).add(amount);
    };
    add("ringlet_peer_sent_bytes_total", "Bytes that this host has acknowledged.", counts.bytes);
    add("ringlet_peer_backlog_seconds_total",
        "Time with data on its way to this host. Bytes over this is the link's rate.",
        counts.backlog);
    add("ringlet_peer_retransmissions_total", "Packets sent to this host again.", counts.resent);
  }

 private:
  static constexpr std::size_t kMostPeers = 16;

  /// Peers past the first few share the label "other".
  metrics::Counter& series(const char* name, const char* help, int rank, const char* label,
                           std::string peer) {
    auto& by_peer = all_[name];
    if (by_peer.size() >= kMostPeers && !by_peer.contains(peer)) peer = "other";
    if (const auto found = by_peer.find(peer); found != by_peer.end()) return found->second;
    const metrics::Labels labels = {{"rank", std::to_string(rank)}, {label, peer}};
    return by_peer.try_emplace(peer, name, help, labels).first->second;
  }

  std::map<std::string_view, std::map<std::string, metrics::Counter>> all_;
};

}  // namespace ringlet::observe
