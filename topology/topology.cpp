#include "topology/topology.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace ringlet {
namespace {

std::vector<Location> on_hosts(std::span<const int> hosts) {
  std::vector<Location> locations(hosts.size());
  for (std::size_t rank = 0; rank < hosts.size(); ++rank) locations[rank].host = hosts[rank];
  return locations;
}

void append_from(int first, const Domain& domain, std::vector<int>& order) {
  if (domain.size() > 1 && domain.holds(first)) {
    for (const Domain& part : domain.parts_from(first)) append_from(first, part, order);
  } else {
    for (int i = 0; i < domain.size(); ++i) order.push_back(domain[i]);
  }
}

/// The rows of the squarest grid that so many hosts fill.
int row_length(int hosts) {
  int length = 1;
  for (int n = 2; n * n <= hosts; ++n) length = hosts % n == 0 ? n : length;
  return length;
}

void follow_grid(std::vector<Location>& hosts, const Grid& grid) {
  std::vector<Coordinates> points(hosts.size());
  std::ranges::transform(hosts, points.begin(), &Location::coordinates);
  const std::vector<int> turns = grid.ring_through(points);
  std::map<int, int> turn_of_host;
  for (std::size_t i = 0; i < hosts.size(); ++i) turn_of_host[hosts[i].host] = turns[i];
  std::ranges::stable_sort(hosts, {},
                           [&](const Location& host) { return turn_of_host[host.host]; });
}

// Goes to the nearest host each time, and then reverses stretches while that shortens the ring.
void follow_latencies(std::vector<Location>& hosts, const Profile& profile) {
  constexpr int kMostSweeps = 8;
  const auto apart = [&](const Location& a, const Location& b) {
    return profile.hosts[a.profiled].latencies[b.profiled] +
           profile.hosts[b.profiled].latencies[a.profiled];
  };
  for (auto next = hosts.begin() + 1; next != hosts.end(); ++next) {
    const auto from_last = [&](const Location& host) { return apart(next[-1], host); };
    std::iter_swap(next, std::ranges::min_element(next, hosts.end(), {}, from_last));
  }
  bool shorter = true;
  for (int sweep = 0; sweep < kMostSweeps && std::exchange(shorter, false); ++sweep) {
    for (auto first = hosts.begin() + 1; first != hosts.end(); ++first) {
      for (auto last = first + 1; last != hosts.end(); ++last) {
        const Location& after = last + 1 == hosts.end() ? hosts[0] : last[1];
        if (apart(first[-1], *last) + apart(*first, after) >=
            apart(first[-1], *first) + apart(*last, after))
          continue;
        std::reverse(first, last + 1);
        shorter = true;
      }
    }
  }
}

/// Puts one slice's hosts in the order of a good ring. It ends with the slowest, which so becomes a
/// leaf of trees.
std::vector<Location> tour_of(std::vector<Location> hosts, const Fabric& fabric) {
  const auto has_latencies = [&](const Location& host) {
    return host.profiled >= 0 && !fabric.profile.hosts[host.profiled].latencies.empty();
  };
  if (fabric.grid.size() > 1) {
    follow_grid(hosts, fabric.grid);
  } else if (std::ranges::all_of(hosts, has_latencies)) {
    follow_latencies(hosts, fabric.profile);
  }
  const auto slowest = std::ranges::max_element(hosts, {}, &Location::wire);
  if (slowest->wire > hosts.back().wire) std::rotate(hosts.begin(), slowest + 1, hosts.end());
  return hosts;
}

}  // namespace

Topology::Topology(std::vector<Location> locations, std::shared_ptr<const Fabric> fabric,
                   int crowding)
    : locations_(std::move(locations)), fabric_(std::move(fabric)), crowding_(crowding) {
  renumber();
  make_tiers();
}

Topology::Topology(std::span<const int> hosts)
    : Topology(on_hosts(hosts), std::make_shared<Fabric>()) {}

Topology Topology::subset(std::span<const int> ranks, bool alongside) const {
  std::vector<Location> some;
  some.reserve(ranks.size());
  std::vector<int> members(hosts_.size());
  for (const int rank : ranks) ++members[host_of(rank)];
  Level level = Level::slice;
  for (const int rank : ranks) level = std::max(level, between(ranks[0], rank));
  for (const int rank : ranks) {
    Location& location = some.emplace_back(locations_[rank]);
    if (alongside)
      location.wire = wire(rank, level) * hosts_[location.host].size() / members[location.host];
  }
  return {std::move(some), fabric_, crowding_};
}

std::uint64_t Topology::wire(int rank, Level level) const {
  const std::uint64_t usual = profile().links[level].wire;
  const std::uint64_t own = locations_[rank].wire;
  if (!is_network(level) || own == 0) return usual;
  return level == Level::slice ? own : std::max(own, usual);
}

std::vector<int> Topology::order_from(int first) const {
  std::vector<int> ranks;
  append_from(first, by_level(), ranks);
  return ranks;
}

void Topology::renumber() {
  std::map<int, int> slices;
  for (const Location& location : locations_) slices[location.slice];
  for (int number = 0; auto& entry : slices) entry.second = number++;
  std::map<std::pair<int, int>, int> hosts;
  for (int rank = 0; rank < size(); ++rank) {
    Location& location = locations_[rank];
    location.slice = slices[location.slice];
    const auto [entry, is_new] =
        hosts.try_emplace({location.slice, location.host}, static_cast<int>(hosts_.size()));
    if (is_new) hosts_.emplace_back();
    hosts_[location.host = entry->second].push_back(rank);
  }
}

void Topology::make_tiers() {
  std::map<int, std::vector<Location>> slices;
  for (const auto& ranks : hosts_) slices[slice_of(ranks[0])].push_back(locations_[ranks[0]]);

  std::vector<int> ring;
  std::vector<std::array<int, 5>> axes(size());  // Each rank's slice, z, y, x and host.
  for (const auto& [slice, members] : slices) {
    const int row = row_length(static_cast<int>(members.size()));
    for (int turn = 0; const Location& host : tour_of(members, *fabric_)) {
      const auto [x, y, z] =
          grid().size() > 1 ? host.coordinates : Coordinates{turn % row, turn / row, 0};
      std::vector<int> ranks = hosts_[host.host];
      std::ranges::stable_sort(ranks, {}, [&](int rank) { return locations_[rank].cpu_location; });
      for (const int rank : ranks) axes[rank] = {slice, z, y, x, host.host};
      ring.insert(ring.end(), ranks.begin(), ranks.end());
      ++turn;
    }
  }
  by_host_ = {ring, [&](int a, int b) { return is_network(between(a, b)) ? 1 : 0; }};
  by_level_ = {ring, [&](int a, int b) { return static_cast<int>(between(a, b)); }};
  std::ranges::stable_sort(ring, {}, [&](int rank) { return axes[rank]; });
  by_axis_ = {
      ring, [&](int a, int b) {
        return static_cast<int>(axes[a].end() - std::ranges::mismatch(axes[a], axes[b]).in1);
      }};
}

}  // namespace ringlet
