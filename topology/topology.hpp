// Which ranks share a host. All ranks of a communicator hold the same Topology.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace ringlet {

/// The kinds of link, from fast to slow.
enum class Level : std::uint8_t { host, network };

using Hosts = std::vector<std::vector<int>>;

class Topology {
 public:
  /// Ranks with equal labels share a host. `crowding` is the most ranks that share a CPU.
  explicit Topology(std::span<const int> labels, int crowding = 1);

  int size() const { return static_cast<int>(host_of_.size()); }
  int crowding() const { return crowding_; }
  int host_of(int rank) const { return host_of_[rank]; }
  int slice_of(int /*rank*/) const { return 0; }
  Level between(int a, int b) const {
    return host_of(a) == host_of(b) ? Level::host : Level::network;
  }

  /// Each host's ranks. Hosts are numbered by their lowest rank.
  const Hosts& hosts() const { return hosts_; }
  /// The same, turned so that `first` leads the first host.
  Hosts hosts_from(int first) const;
  /// All ranks from `first` on, host by host, so that a ring enters each host once.
  std::vector<int> order_from(int first) const;

 private:
  std::vector<int> host_of_;
  Hosts hosts_;
  int crowding_;
};

}  // namespace ringlet
