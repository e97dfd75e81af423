// The cost model: what calls would take on a cluster, real or imagined. All times are predictions,
// in seconds.
#pragma once

#include <ringlet/ringlet.hpp>

namespace ringlet {

inline namespace RINGLET_INPUTS {

/// An imagined cluster. Ranks fill the hosts in order, and hosts the slices.
struct Blueprint {
  int hosts = 0;  ///< In all slices. Zero takes it from the pod, the files, or else one a slice.
  int ranks_per_host = 1;
  int slices = 1;
  std::string pod = {};       ///< A slice's shape in chips, from "2x2" to "32x32".
  std::string topology = {};  ///< The path of a topology file.
  std::string profile = {};   ///< The path of a file from `ringlet calibrate`.
  /// A host in hwloc's words, such as "package:2 numa:2 l3:2 core:8 pu:1".
  std::string machine = {};
};

}  // namespace RINGLET_INPUTS

struct Estimate {
  std::string_view algorithm;
  double seconds = 0;
  // What that comes from. These overlap, so they do not add up to it.
  double path_seconds = 0;  ///< The chain of messages that data waits for.
  double cpu_seconds = 0;   ///< The busiest CPU.
  double wire_seconds = 0;  ///< The busiest link.
};

/// So many bytes from one rank to another.
struct Transfer {
  int from = 0;
  int to = 0;
  std::size_t bytes = 0;
};

/// Cheap to copy. Any thread may use it.
class RINGLET_EXPORT Cluster {
 public:
  explicit Cluster(const Blueprint& blueprint)
      : Cluster(imagine_sized(SizedInput::of(blueprint))) {}
  /// The same on all the communicator's ranks, and so are its predictions.
  explicit Cluster(const Communicator& communicator);

  int size() const;
  /// Hosts and slices count from 0. Slices keep the order of the numbers that they were given.
  int host_of(int rank) const;
  int slice_of(int rank) const;

  /// Some of the ranks, numbered in this order. With `alongside`, the other ranks make like calls
  /// at the same time, as a mesh's groups do, and so take their share of the links.
  Cluster subset(std::span<const int> ranks, bool alongside = false) const;

  /// The algorithms that may be chosen for a call. The first is the cheapest, and so the choice
  /// unless a setting says otherwise. Buffers are not looked at. A sparse codec is priced tile by
  /// tile.
  std::vector<Estimate> estimate(const Call& call) const {
    return estimate_sized(SizedInput::of(call));
  }
  /// What the links and the latency allow any algorithm.
  double lower_bound(const Call& call) const { return lower_bound_sized(SizedInput::of(call)); }
  /// Transfers that all start together.
  double exchange_time(std::span<const Transfer> transfers) const;
  /// A local copy of so many bytes, which lie in contiguous runs of `run_bytes`.
  double copy_time(std::size_t bytes, std::size_t run_bytes) const;

 private:
  friend const class Topology& topology_of(const Cluster& cluster);
  struct Model;
  explicit Cluster(std::shared_ptr<Model> model) : model_(std::move(model)) {}
  static Cluster imagine_sized(SizedInput blueprint);
  std::vector<Estimate> estimate_sized(SizedInput call) const;
  double lower_bound_sized(SizedInput call) const;
  std::shared_ptr<Model> model_;
};

}  // namespace ringlet
