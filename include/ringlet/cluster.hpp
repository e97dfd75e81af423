// The cost model: what calls would take on a cluster, real or imagined. All times are predictions,
// in seconds.
#pragma once

#include <ringlet/ringlet.hpp>

namespace ringlet {

inline namespace RINGLET_INPUTS {

/// An imagined cluster. Ranks fill the hosts in order, and hosts fill the slices in order.
struct Blueprint {
  /// The number of hosts in all slices together. Zero takes it from the pod or the files, or else
  /// gives each slice one host.
  int hosts = 0;
  int ranks_per_host = 1;
  int slices = 1;
  std::string pod = {};       ///< A slice's shape in chips, from "2x2" to "32x32".
  std::string topology = {};  ///< The path of a topology file.
  std::string profile = {};   ///< The path of a file from `ringlet calibrate`.
  /// A host in hwloc's synthetic notation, such as "package:2 numa:2 l3:2 core:8 pu:1".
  std::string machine = {};
};

}  // namespace RINGLET_INPUTS

struct Estimate {
  std::string_view algorithm;
  double seconds = 0;
  // The three parts of that time. They overlap, so `seconds` is based on the longest, plus a fitted
  // share of the others.
  double path_seconds = 0;  ///< The chain of messages that data waits for.
  double cpu_seconds = 0;   ///< The busiest CPU.
  double wire_seconds = 0;  ///< The busiest link.
};

/// A message from one rank to another, for Cluster::exchange_time.
struct Transfer {
  int from = 0;
  int to = 0;
  std::size_t bytes = 0;
};

/// Predicts the time of calls on one cluster. A Cluster is cheap to copy, and any thread may use
/// it.
class RINGLET_EXPORT Cluster {
 public:
  explicit Cluster(const Blueprint& blueprint)
      : Cluster(imagine_sized(SizedInput::of(blueprint))) {}
  /// The cluster that a communicator runs on. All its ranks get the same predictions.
  explicit Cluster(const Communicator& communicator);

  int size() const;
  /// Hosts and slices count from 0. Slices keep the order of the numbers that they were given.
  int host_of(int rank) const;
  int slice_of(int rank) const;

  /// The cluster of these ranks, renumbered in the order given. Set `alongside` if the other ranks
  /// make similar calls at the same time, as a mesh's groups do, and so take their share of the
  /// links.
  Cluster subset(std::span<const int> ranks, bool alongside = false) const;

  /// Predicts a call's time for each algorithm that may be chosen. The quickest comes first, and
  /// Ringlet runs that one unless a setting says otherwise. Buffers are not looked at. A sparse
  /// codec is priced as if it were applied to each tile separately.
  std::vector<Estimate> estimate(const Call& call) const {
    return estimate_sized(SizedInput::of(call));
  }
  /// The time that no algorithm can beat, given the links' rates and latencies.
  double lower_bound(const Call& call) const { return lower_bound_sized(SizedInput::of(call)); }
  /// The time until all these transfers have ended, if they start together.
  double exchange_time(std::span<const Transfer> transfers) const;
  /// The time to copy `bytes` within a rank, when they lie in contiguous runs of `run_bytes`.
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
