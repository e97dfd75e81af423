#include "transport/connect/probes.hpp"

#include "topology/nearest.hpp"

namespace ringlet {

using namespace std::chrono_literals;

std::set<int> ranks_to_probe(int rank, std::span<const std::vector<int>> hosts) {
  std::set<int> ranks;
  int size = 0;
  for (int host = 0; host < std::ssize(hosts); ++host) {
    const std::vector<int>& here = hosts[host];
    const std::vector<int>& next = hosts[(host + 1) % hosts.size()];
    for (std::size_t i = 0; i < here.size(); ++i, ++size) {
      if (here[i] == rank) ranks.insert(next[i % next.size()]);
      if (next[i % next.size()] == rank) ranks.insert(here[i]);
    }
    if (here[0] != rank) continue;
    for (const int other : nearest_in_ring(host, static_cast<int>(hosts.size())))
      ranks.insert(hosts[other][0]);
  }
  for (const int other : nearest_in_ring(rank, size)) ranks.insert(other);
  ranks.erase(rank);
  return ranks;
}

std::vector<Miss> probe(Switchboard& switchboard, const std::map<int, Path*>& ranks, Instant since,
                        Duration patience) {
  constexpr Duration kLongestStep = 50ms;
  auto lock = switchboard.lock();
  std::map<int, std::shared_ptr<Dialling>> open;
  for (const auto& [rank, path] : ranks) open[rank] = switchboard.dial(*path, Purpose::probe);

  std::vector<Miss> misses;
  Instant::duration waited{};
  const auto is_decided = [&](const auto& entry) {
    const auto& [rank, dialling] = entry;
    const Path& path = *ranks.at(rank);
    const bool has_called =
        std::ranges::any_of(path.probed_at, [&](const auto& at) { return at.second >= since; });
    const bool is_shut = dialling->state() == Dialling::State::connecting && has_called &&
                         waited > 250ms + 3 * path.round_trip;
    if (!dialling->is_over() && !is_shut && waited < patience) return false;
    dialling->finish();
    if (!dialling->connection)
      misses.push_back({rank, dialling->was_rejected(), dialling->problem()});
    return true;
  };
  // Time stands still while the process is stopped.
  for (Instant last = Instant::clock::now(); std::erase_if(open, is_decided), !open.empty();) {
    switchboard.probe_ended.wait_for(lock, kLongestStep / 2);
    const Instant before = std::exchange(last, Instant::clock::now());
    waited += std::min<Instant::duration>(last - before, 4 * kLongestStep);
  }
  return misses;
}

}  // namespace ringlet
