// Where a communicator's ranks are. All of them hold the same Topology.
#pragma once

#include <memory>
#include <span>

#include "topology/grid.hpp"
#include "topology/machine.hpp"
#include "topology/profile.hpp"
#include "topology/tiers.hpp"

namespace ringlet {

/// A rank's place. The numbers are labels: ranks with equal ones share that thing.
struct Location {
  int slice = 0;
  int host = 0;
  CpuLocation cpu_location = {};
  Coordinates coordinates = {};  ///< Its host's, in the slice's grid.
  std::uint64_t wire = 0;        ///< Picoseconds for a KiB on its host's link, if that is known.
  int profiled = -1;             ///< Its host's index in the profile.
};

/// What joins a job's hosts.
struct Fabric {
  Grid grid;  ///< Of each slice. A grid of one host means that there is none.
  Profile profile;
};

using Hosts = std::vector<std::vector<int>>;

class Topology {
 public:
  /// `crowding` is the most ranks that share a CPU.
  Topology(std::vector<Location> locations, std::shared_ptr<const Fabric> fabric, int crowding = 1);
  /// Ranks with equal labels share a host, and nothing else is known.
  explicit Topology(std::span<const int> hosts);
  /// Some of the ranks, numbered in this order. With `alongside`, the others take their share of
  /// the hosts' links.
  Topology subset(std::span<const int> ranks, bool alongside = false) const;

  int size() const { return static_cast<int>(locations_.size()); }
  int crowding() const { return crowding_; }
  const Grid& grid() const { return fabric_->grid; }
  const Profile& profile() const { return fabric_->profile; }
  const Location& operator[](int rank) const { return locations_[rank]; }
  /// Hosts count from 0 by their lowest ranks, and slices by their labels.
  int host_of(int rank) const { return locations_[rank].host; }
  int slice_of(int rank) const { return locations_[rank].slice; }
  /// Each host's ranks, ascending.
  const Hosts& hosts() const { return hosts_; }

  Level between(int a, int b) const;
  Level widest() const { return between(order().front(), order().back()); }
  /// Picoseconds for a KiB that leaves a rank's host on a link of this level.
  std::uint64_t wire(int rank, Level level) const;

  /// A ring that enters each slice, host, socket, NUMA node and cache once. Between hosts it
  /// follows the grid, or else the profile's latencies.
  const std::vector<int>& order() const { return by_level_.order; }
  /// The same ring, with each slice, host and so on rotated so that `first` leads.
  std::vector<int> order_from(int first) const;

  /// All ranks, grouped by host alone; by every level; or by host, the grid's axes and slice.
  Domain by_host() const { return Domain(by_host_); }
  Domain by_level() const { return Domain(by_level_); }
  Domain by_axis() const { return Domain(by_axis_); }

 private:
  void renumber();
  void make_tiers();

  std::vector<Location> locations_;
  std::shared_ptr<const Fabric> fabric_;
  int crowding_;
  Hosts hosts_;
  Tiers by_host_;
  Tiers by_level_;
  Tiers by_axis_;
};

inline Level Topology::between(int a, int b) const {
  const Location& x = locations_[a];
  const Location& y = locations_[b];
  if (x.host != y.host) return x.slice != y.slice ? Level::cluster : Level::slice;
  if (x.cpu_location.socket != y.cpu_location.socket) return Level::host;
  if (x.cpu_location.numa != y.cpu_location.numa) return Level::socket;
  return x.cpu_location.cache != y.cpu_location.cache ? Level::numa : Level::cache;
}

}  // namespace ringlet
