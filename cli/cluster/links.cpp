// What `ringlet calibrate` measures directly.
#include <algorithm>
#include <bit>
#include <cstring>
#include <map>

#include "cli/cluster/survey.hpp"
#include "topology/blueprint.hpp"

namespace ringlet {
namespace {

constexpr int kMostHostsForLatencies = 256;

template <class Work>
double best_picoseconds(int tries, Work work) {
  std::chrono::duration<double, std::pico> best = std::chrono::hours(1);
  for (int i = 0; i < tries; ++i) {
    const auto start = std::chrono::steady_clock::now();
    work();
    best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
  }
  return best.count();
}

/// The picoseconds for a KiB, with both directions busy. The first try is ignored, because it uses
/// up the burst that a rate-limited link has saved.
std::uint64_t stream_with(Communicator& pair) {
  constexpr double kLongEnough = 40e9;
  constexpr std::size_t kMostBytes = std::size_t{64} << 20;
  for (std::size_t bytes = 256 << 10;; bytes *= 2) {
    std::vector<std::byte> data(bytes);
    std::array<double, 3> times{};
    for (double& time : times)
      time = best_picoseconds(1, [&] {
        pair.run(permute(data.data(), data.data(), bytes, DataType::byte, std::array{1, 0}));
      });
    pair.run(allreduce(times.data(), times.data(), times.size(), DataType::f64, Op::average));
    const double time = std::min(times[1], times[2]);
    if (time >= kLongEnough || bytes >= kMostBytes)
      return static_cast<std::uint64_t>(time * 1024 / static_cast<double>(bytes)) + 1;
  }
}

std::uint64_t echo_with(Communicator& pair) {
  constexpr int kEchoes = 8;
  return static_cast<std::uint64_t>(best_picoseconds(3,
                                                     [&] {
                                                       for (int i = 0; i < kEchoes; ++i)
                                                         pair.run(barrier());
                                                     }) /
                                    kEchoes);
}

/// The first ranks of the hosts, which meet in pairs.
struct Envoys {
  /// All ranks call this. Returns the measurement, or zero on a rank that has no partner.
  std::uint64_t meet(int partner, std::uint64_t (*measure)(Communicator&)) const {
    world.run(barrier());
    if (me == std::ssize(ranks) || partner == me || partner < 0 || partner >= std::ssize(ranks))
      return 0;
    Communicator pair =
        world.subset(std::array{ranks[std::min(me, partner)], ranks[std::max(me, partner)]});
    return measure(pair);
  }

  Communicator& world;
  std::vector<int> ranks;
  int me = static_cast<int>(std::ranges::find(ranks, world.rank()) - ranks.begin());
};

/// Each host's best time for a KiB, followed by each host's time to another slice. UINT64_MAX means
/// not measured.
std::vector<std::uint64_t> measure_wires(const Envoys& envoys, const Topology& topology) {
  const int hosts = static_cast<int>(envoys.ranks.size());
  std::vector<std::uint64_t> best(std::size_t{2} * hosts, UINT64_MAX);
  for (const auto& [distance, shift] : {std::pair{1, 0}, {1, 1}, {2, 0}, {hosts / 2, 0}}) {
    const int partner =
        envoys.me + ((envoys.me + shift) / distance % 2 == 0 ? distance : -distance);
    const std::uint64_t wire = envoys.meet(partner, stream_with);
    if (wire == 0) continue;
    best[envoys.me] = std::min(best[envoys.me], wire);
    if (topology.between(envoys.world.rank(), envoys.ranks[partner]) == Level::cluster)
      best[hosts + envoys.me] = wire;
  }
  envoys.world.run(allreduce(best.data(), best.data(), best.size(), DataType::u64, Op::min));
  return best;
}

/// In round k, hosts whose numbers add up to k meet.
std::vector<std::uint64_t> measure_latencies(const Envoys& envoys) {
  const int hosts = static_cast<int>(envoys.ranks.size());
  std::vector<std::uint64_t> latencies(static_cast<std::size_t>(hosts) * hosts);
  for (int round = 0; round < hosts; ++round) {
    const int partner = (round + hosts - envoys.me) % hosts;
    if (const std::uint64_t time = envoys.meet(partner, echo_with))
      latencies[envoys.me * hosts + partner] = time;
  }
  envoys.world.run(allreduce(latencies.data(), latencies.data(), latencies.size(), DataType::u64));
  return latencies;
}

std::uint64_t median_wire(std::span<const std::uint64_t> all, std::uint64_t otherwise) {
  std::vector<std::uint64_t> known(all.begin(), all.end());
  std::erase(known, UINT64_MAX);
  std::ranges::sort(known);
  return known.empty() ? otherwise : known[(known.size() - 1) / 2];
}

}  // namespace

void measure_memory(Communicator& world, Profile& profile) {
  const Machine& machine = this_machine();
  std::array<std::uint64_t, 4> figures{};
  if (world.rank() == 0) {
    const std::size_t large = std::clamp<std::size_t>(4 * machine.last_cache, 32 << 20, 256 << 20);
    std::vector<std::byte> from(large), to(large);
    const auto copy = [&](std::size_t bytes, std::size_t run) {
      const volatile std::size_t unknown =
          run;  // As in a strided copy, the compiler must not know it.
      return best_picoseconds(5,
                              [&, length = unknown] {
                                for (std::size_t at = 0; at < bytes; at += length)
                                  std::memcpy(&to[at], &from[at], length);
                              }) /
             static_cast<double>(bytes);
    };
    const std::size_t small = std::bit_floor(machine.core_cache / 4);
    const double cached = copy(small, small);
    figures = {static_cast<std::uint64_t>(cached * 1024 / 2),
               static_cast<std::uint64_t>(std::max(copy(large, large) - cached, 0.0) * 1024),
               static_cast<std::uint64_t>(copy(small, 16) * 16), machine.last_cache / 4};
  }
  world.run(broadcast(figures.data(), figures.data(), figures.size(), DataType::u64, 0));
  std::tie(profile.copy_per_kib, profile.memory_per_kib, profile.per_run, profile.cache_bytes) =
      std::tuple_cat(figures);
}

std::vector<Location> measure_links(Communicator& world, Profile& profile) {
  const Cluster cluster(world);
  const Topology& topology = topology_of(cluster);
  const std::vector<std::string> names = gather_texts(world, this_machine().name);
  std::vector<Location> locations(world.size());
  std::map<std::string, int> numbers;
  std::vector<int> first_ranks;
  for (const int rank : topology.order()) {
    const auto [entry, is_new] =
        numbers.try_emplace(names[rank], static_cast<int>(first_ranks.size()));
    if (is_new) first_ranks.push_back(rank);
    locations[rank] = topology[rank];
    locations[rank].profiled = entry->second;
  }
  const std::size_t hosts = first_ranks.size();
  if (hosts == 1) {
    for (Location& location : locations) location.profiled = -1;
    return locations;
  }

  const Envoys envoys{world, first_ranks};
  const std::vector<std::uint64_t> wires = measure_wires(envoys, topology);
  const std::vector<std::uint64_t> latencies =
      hosts <= kMostHostsForLatencies ? measure_latencies(envoys) : std::vector<std::uint64_t>();
  const std::uint64_t usual = profile.links[Level::slice].wire =
      median_wire(std::span(wires).first(hosts), 0);
  profile.links[Level::cluster].wire = median_wire(std::span(wires).last(hosts), 2 * usual);
  for (std::size_t host = 0; host < hosts; ++host) {
    // A host gets its own rate only if it clearly differs, so that noise cannot make shares
    // unequal.
    const bool stands_out =
        wires[host] != UINT64_MAX && (3 * wires[host] > 4 * usual || 4 * wires[host] < 3 * usual);
    HostCost& cost = profile.hosts.emplace_back(
        HostCost{names[first_ranks[host]], stands_out ? wires[host] : usual, {}});
    if (!latencies.empty())
      cost.latencies.assign(&latencies[host * hosts], &latencies[host * hosts] + hosts);
  }
  for (Location& location : locations) location.wire = profile.hosts[location.profiled].wire;
  return locations;
}

}  // namespace ringlet
