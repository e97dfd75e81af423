#include "collectives/cost_model.hpp"

#include <algorithm>
#include <set>

#include "collectives/shape.hpp"

namespace ringlet {
namespace {

/// Picoseconds.
struct LinkCost {
  std::uint64_t latency;
  std::uint64_t per_message;  ///< CPU time at each end.
  std::uint64_t per_byte;     ///< CPU time at each end.
};

// A current server CPU, and TCP at 10 Gbit/s.
constexpr LinkCost kShared = {150'000, 30'000, 20};
constexpr LinkCost kNetwork = {10'000'000, 5'000'000, 120};
constexpr std::uint64_t kPrivatePerByte = 5;
constexpr std::uint64_t kWirePerByte = 800;
constexpr std::uint64_t kContextSwitch = 1'500'000;

// Not the tile in use, which depends on free memory: the choice, and so the bits, must not.
constexpr std::uint64_t kNominalTile = 256 << 10;
// Choices stop changing long before this, and prices stay within 64 bits.
constexpr std::uint64_t kLargestBlock = std::uint64_t{1} << 32;

/// Which of so many hosts or ranks to look at: the first ones, which have the special roles, and
/// the last.
std::set<int> sample_of(int count, int most) {
  std::set<int> chosen = {count - 1};
  for (int i = 0; i < std::min(count, most - 1); ++i) chosen.insert(i);
  return chosen;
}

}  // namespace

Load::Load(const Algorithm& algorithm, const Topology& topology) : crowding_(topology.crowding()) {
  const Hosts& hosts = topology.hosts();
  const int most_ranks = topology.size() <= 256 ? 16 : 3;  // Plans grow with the ranks.
  for (const int host : sample_of(static_cast<int>(hosts.size()), 3)) {
    const int size = static_cast<int>(hosts[host].size());
    auto& samples = hosts_.emplace_back();
    for (const int position : sample_of(size, most_ranks)) {
      const Task task{topology, hosts[host][position]};
      const Plan plan = algorithm.plan(task);
      const int stands_for = position == size - 1 ? std::max(size - most_ranks + 1, 1) : 1;
      samples.push_back({work_of(plan, task), static_cast<std::uint64_t>(stands_for)});
      for (std::size_t level = 0; level < rounds_.size(); ++level) {
        rounds_[level] = std::max<std::uint64_t>(rounds_[level], plan.rounds[level]);
      }
      if (shape_of(algorithm.family).input == Shape::whole) pieces_ = plan.blocks;
    }
  }
}

Load::Work Load::work_of(const Plan& plan, const Task& task) {
  const auto is_remote = [&](int peer) { return task.is_remote(peer); };
  Work work;
  for (const Step& step : plan.steps) {
    bool partial = step.sources.size() > 1;
    for (const Source& source : step.sources) {
      partial |= source.place.area == Place::scratch;
      if (!source.is_message()) {
        ++work.private_passes;
      } else if (is_remote(source.peer)) {
        ++work.received;
      } else {
        ++work.shared_passes;
        ++work.shared_messages;
      }
    }
    const std::uint64_t remote = std::ranges::count_if(step.sends, is_remote);
    (partial && step.store.area != Place::output ? work.partials_sent : work.sent) += remote;
    work.shared_messages += step.sends.size() - remote;
    work.shared_passes += step.sends.size() > remote ? 1 : 0;  // Neighbours read one slot.
    work.private_passes += step.store.area != Place::none ? 1 : 0;
  }
  return work;
}

// The latency of all rounds, plus the slowest of: a CPU, a host's wire, and one tile's way through.
std::uint64_t Load::price(std::uint64_t bytes, std::uint64_t widening) const {
  const std::uint64_t block = std::min((bytes + pieces_ - 1) / pieces_, kLargestBlock);
  const std::uint64_t tile = std::min(block, kNominalTile);
  const std::uint64_t tiles = std::max<std::uint64_t>(1, (block + kNominalTile - 1) / kNominalTile);
  const auto [shared_rounds, network_rounds] = rounds_;

  std::uint64_t slowest =
      tile * (shared_rounds * 2 * kShared.per_byte + network_rounds * kWirePerByte);
  for (const auto& samples : hosts_) {
    std::uint64_t ranks = 0, cpu = 0, out = 0, in = 0;
    for (const auto& [work, count] : samples) {
      const std::uint64_t sent = work.sent + work.partials_sent * widening;
      const std::uint64_t time =
          block * (work.private_passes * kPrivatePerByte + work.shared_passes * kShared.per_byte +
                   (sent + work.received) * kNetwork.per_byte) +
          tiles * (work.shared_messages * kShared.per_message +
                   (work.sent + work.partials_sent + work.received) * kNetwork.per_message);
      slowest = std::max(slowest, time);
      ranks += count;
      cpu += count * time;
      out += count * sent;
      in += count * work.received;
    }
    slowest =
        std::max({slowest, cpu / ranks * crowding_, std::max(out, in) * block * kWirePerByte});
  }
  const std::uint64_t turn = (crowding_ - 1) * kContextSwitch;
  return shared_rounds * (kShared.latency + turn) + network_rounds * (kNetwork.latency + turn) +
         slowest;
}

}  // namespace ringlet
