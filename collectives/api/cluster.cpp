// Cluster, the public interface to the cost model.
#include <ringlet/cluster.hpp>

#include <mutex>
#include <numeric>
#include <set>

#include "base/inputs.hpp"
#include "collectives/runtime/runtime.hpp"
#include "topology/blueprint.hpp"

namespace ringlet {
namespace {

double seconds_of(Picoseconds time) { return static_cast<double>(time) * 1e-12; }

Demand demand_of(const Call& call, const Topology& topology) {
  const Signature signature = signature_of(call, topology.size());
  if (is_tagged(call.collective))
    fail(ErrorCode::invalid_argument, "{} has no algorithms", name_of(call.collective));
  return {signature, compression_of(call), topology};
}

/// The time that transfers take on the links of the slices' grids.
struct GridLoad {
  void add(const Topology& topology, int from, int to, std::size_t bytes) {
    const Grid& grid = topology.grid();
    if (grid.wire[0] == 0) return;
    Coordinates at = topology[from].coordinates;
    const Coordinates route = grid.route(at, topology[to].coordinates);
    for (int axis = 0; axis < kAxes; ++axis) {
      const int step = route[axis] < 0 ? -1 : 1;
      for (int hop = 0; hop != route[axis]; hop += step) {
        Picoseconds& time = links[{topology[from].slice, at, axis, step}];
        busiest = std::max(busiest, time += Picoseconds{bytes} * grid.wire[axis] / 1024);
        at[axis] = (at[axis] + step + grid.shape[axis]) % grid.shape[axis];
      }
    }
  }

  std::map<std::tuple<int, Coordinates, int, int>, Picoseconds> links;
  Picoseconds busiest = 0;
};

}  // namespace

struct Cluster::Model {
  explicit Model(Topology ranks) : topology(std::move(ranks)) {}
  int checked(int rank) const {
    if (rank < 0 || rank >= topology.size())
      fail(ErrorCode::invalid_argument, "{} is not one of the {} ranks", rank, topology.size());
    return rank;
  }

  const Topology topology;
  std::mutex mutex;  // For the costs, which are read from the plans at first use.
  CostModel costs{topology};
};

Cluster Cluster::imagine_sized(SizedInput blueprint) {
  return Cluster(std::make_shared<Model>(imagine(*Current<Blueprint>(blueprint))));
}

Cluster::Cluster(const Communicator& communicator) {
  const std::lock_guard lock(data_mutex);
  if (!communicator) fail(ErrorCode::invalid_argument, "the communicator is empty or closed");
  model_ = std::make_shared<Model>(communicator.context_->members().topology);
}

const Topology& topology_of(const Cluster& cluster) { return cluster.model_->topology; }

int Cluster::size() const { return model_->topology.size(); }
int Cluster::host_of(int rank) const { return model_->topology.host_of(model_->checked(rank)); }
int Cluster::slice_of(int rank) const { return model_->topology.slice_of(model_->checked(rank)); }

Cluster Cluster::subset(std::span<const int> ranks, bool alongside) const {
  std::set<int> distinct;
  for (const int rank : ranks) distinct.insert(model_->checked(rank));
  if (ranks.empty() || distinct.size() < ranks.size())
    fail(ErrorCode::invalid_argument, "a subset has one rank or more, and none twice");
  return Cluster(std::make_shared<Model>(model_->topology.subset(ranks, alongside)));
}

std::vector<Estimate> Cluster::estimate_sized(SizedInput call) const {
  const Demand demand = demand_of(*Current<Call>(call), model_->topology);
  const std::lock_guard lock(model_->mutex);
  std::vector<Estimate> estimates;
  for (const Price& price : model_->costs.prices(demand)) {
    estimates.push_back({price.algorithm->name, seconds_of(price.total), seconds_of(price.path),
                         seconds_of(price.cpu), seconds_of(price.wire)});
  }
  return estimates;
}

double Cluster::lower_bound_sized(SizedInput call) const {
  return seconds_of(model_->costs.lower_bound(demand_of(*Current<Call>(call), model_->topology)));
}

double Cluster::exchange_time(std::span<const Transfer> transfers) const {
  const Topology& topology = model_->topology;
  const Profile& profile = topology.profile();
  std::vector<Picoseconds> cpus(size()), out(topology.hosts().size()), in(out.size());
  GridLoad grid;
  Picoseconds latency = 0;
  for (const auto& [from, to, bytes] : transfers) {
    const Level level = topology.between(model_->checked(from), model_->checked(to));
    const LinkCost& link = profile.links[level];
    const Picoseconds tiles = (Picoseconds{bytes} + kUsualMessage - 1) / kUsualMessage;
    const Picoseconds copy = Picoseconds{bytes} * profile.copy_per_kib / 1024;
    const Picoseconds passing = tiles * link.per_message + Picoseconds{bytes} * link.per_kib / 1024;
    for (const int rank : {from, to}) cpus[rank] += copy + (from == to ? 0 : passing);
    if (from == to || bytes == 0) continue;
    latency = std::max<Picoseconds>(latency, link.latency + profile.per_call);
    if (!is_network(level)) continue;
    out[topology.host_of(from)] += Picoseconds{bytes} * topology.wire(from, level) / 1024;
    in[topology.host_of(to)] += Picoseconds{bytes} * topology.wire(to, level) / 1024;
    if (level == Level::slice) grid.add(topology, from, to, bytes);
  }
  const Picoseconds shared = std::reduce(cpus.begin(), cpus.end()) * topology.crowding() / size();
  const Picoseconds cpu = std::max(std::ranges::max(cpus), shared);
  const Picoseconds wire = std::max({std::ranges::max(out), std::ranges::max(in), grid.busiest});
  return seconds_of(latency + overlapping(cpu, wire, profile.wire_spill));
}

double Cluster::copy_time(std::size_t bytes, std::size_t run_bytes) const {
  const Profile& profile = model_->topology.profile();
  const Picoseconds runs = bytes / std::max<std::size_t>(run_bytes, 1);
  const Picoseconds per_kib = Picoseconds{bytes} * 2 * profile.copy_per_kib +
                              beyond(bytes, profile.cache_bytes) * profile.memory_per_kib;
  return seconds_of((runs * profile.per_run + per_kib / 1024) * model_->topology.crowding());
}

}  // namespace ringlet
