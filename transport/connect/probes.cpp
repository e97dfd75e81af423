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
  constexpr int kTries = 3;
  constexpr Duration kLongestStep = 50ms;
  auto lock = switchboard.lock();
  std::map<int, std::shared_ptr<Dialling>> open;
  for (const auto& [rank, path] : ranks) open[rank] = switchboard.dial(*path, Purpose::probe);

  std::vector<Miss> misses;
  Instant::duration waited{};
  std::map<int, int> tries;
  const auto is_decided = [&](int rank, std::shared_ptr<Dialling>& dialling) {
    Path& path = *ranks.at(rank);
    const bool has_called =
        std::ranges::any_of(path.probed_at, [&](const auto& at) { return at.second >= since; });
    const bool is_overdue = dialling->state() == Dialling::State::connecting && has_called &&
                            waited > (tries[rank] + 1) * (80ms + 2 * path.round_trip);
    // A packet may have been lost, and TCP would send it again only after a second.
    if (is_overdue && ++tries[rank] < kTries) dialling = switchboard.dial(path, Purpose::probe);
    if (!dialling->is_over() && tries[rank] < kTries && waited < patience) return false;
    dialling->finish();
    if (!dialling->connection)
      misses.push_back({rank, dialling->was_rejected(), dialling->problem()});
    return true;
  };
  // Time stands still while the process is stopped.
  for (Instant last = Instant::clock::now();;) {
    for (auto entry = open.begin(); entry != open.end();)
      entry = is_decided(entry->first, entry->second) ? open.erase(entry) : std::next(entry);
    if (open.empty()) return misses;
    switchboard.probe_ended.wait_for(lock, kLongestStep / 2);
    const Instant before = std::exchange(last, Instant::clock::now());
    waited += std::min<Instant::duration>(last - before, 4 * kLongestStep);
  }
}

}  // namespace ringlet
