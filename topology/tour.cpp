#include "topology/tour.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace ringlet {
namespace {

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

}  // namespace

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

}  // namespace ringlet
