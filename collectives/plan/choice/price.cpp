// Prices a load. Every term grows with the bytes, and so does the price.
#include "collectives/call/shape.hpp"
#include "collectives/plan/choice/load.hpp"
#include "collectives/plan/choice/tiles.hpp"

namespace ringlet {

struct Load::Sizes {
  Picoseconds bytes_of(const Volume& volume) const {
    return Picoseconds{block} * (volume.plain + volume.partial * priced.widening) +
           Picoseconds{block} * volume.encoded * priced.encoded / 1024;
  }

  const PricedSize& priced;
  std::uint64_t block;
  std::uint64_t tile;  ///< Of one block.
  std::uint64_t tiles;
};

std::uint64_t Load::tile_for(const PricedSize& priced) const {
  const std::uint64_t blocks_a_rank = (pieces_ + topology_.size() - 1) / topology_.size();
  if (blocks_a_rank <= 1) return priced.tile;
  return std::min<std::uint64_t>(priced.tile, kUsualMessage) / std::bit_ceil(blocks_a_rank);
}

Cost Load::price(const PricedSize& priced, const Profile& profile) const {
  const std::uint64_t block = (priced.bytes + pieces_ - 1) / pieces_;
  const std::uint64_t tile = std::max<std::uint64_t>(
      1, std::min<std::uint64_t>(tile_for(priced), kUsualMessage / std::max(widest_bundle_, 1)));
  const Sizes sizes{priced, block, std::min(block, tile),
                    std::max<std::uint64_t>(1, (block + tile - 1) / tile)};

  Picoseconds busiest = 0, all_cpus = 0, wire = 0;
  for (const HostSample& host : hosts_) {
    for (const auto& [work, count] : host.ranks) {
      const Picoseconds time = cpu_time(work, sizes, profile);
      busiest = std::max(busiest, time);
      all_cpus += time * count * host.count;
    }
    wire = std::max(wire, wire_time(host, sizes, profile));
  }
  const int crowding = topology_.crowding();
  const Shape& shape = shape_of(family_);
  const bool per_rank = shape.input == Shape::per_rank || shape.output == Shape::per_rank;
  const Picoseconds buffer = Picoseconds{priced.bytes} * (per_rank ? topology_.size() : 1);
  // Ranks that share CPUs fill them evenly. But unless data flows one way, they all wait for what
  // the busiest does beyond the mean.
  const int size = topology_.size();
  const Picoseconds excess = shape.rooted == Shape::no_root ? beyond(busiest, all_cpus / size) : 0;
  const Picoseconds cpu =
      std::max(busiest, (all_cpus * crowding + excess * beyond(size, crowding)) / size) +
      beyond(buffer, profile.cache_bytes) * crowding * profile.memory_per_kib / 1024;
  const Picoseconds path = path_time(sizes, profile);
  const Picoseconds unlimited = overlapping(path, cpu, profile.cpu_spill);
  return {
      Picoseconds{profile.per_call} * crowding + overlapping(unlimited, wire, profile.wire_spill),
      path, cpu, wire};
}

Picoseconds Load::waiting(Picoseconds wait, const Profile& profile) const {
  return shape_of(family_).rooted == Shape::no_root ? wait : wait * profile.one_way_share / 1000;
}

Picoseconds Load::path_time(const Sizes& sizes, const Profile& profile) const {
  Picoseconds time = 0;
  for (const Level level : kLevels) {
    if (rounds_[level] == 0) continue;
    const LinkCost& link = profile.links[level];
    const bool encoded = encodes_from_ && level >= *encodes_from_;
    // Bundles grow or shrink from round to round, and so are about half as wide as the widest.
    const Picoseconds bytes = Picoseconds{sizes.tile} * (widest_bundle_ / 2 + 1) *
                              (encoded ? sizes.priced.encoded : 1024) / 1024;
    const Picoseconds on_wire =
        is_network(level) ? beyond(bytes, profile.burst_bytes) * link.wire : 0;
    const Picoseconds fixed =
        link.latency + Picoseconds{2} * link.per_message * profile.path_share / 1000;
    const Picoseconds copying = 2 * bytes * link.per_kib * profile.path_share / 1000;
    time += rounds_[level] * (waiting(fixed, profile) + (copying + on_wire) / 1024);
  }
  // Tiles are pipelined in a rooted collective and on a long link, so the path counts once.
  // Otherwise a lane finishes one tile before it begins the next.
  const std::uint64_t lanes = lanes_on(topology_);
  if (shape_of(family_).rooted != Shape::no_root || sizes.tiles <= lanes ||
      profile.links[topology_.widest()].is_long())
    return time;
  return std::max(time, time * sizes.block / (sizes.tile * lanes));
}

Picoseconds Load::cpu_time(const Work& work, const Sizes& sizes, const Profile& profile) const {
  Picoseconds per_pass = Picoseconds{work.steps} * profile.per_step;
  if (topology_.crowding() > 1)
    per_pass += waiting(Picoseconds{work.waits} * profile.per_switch, profile);
  Picoseconds for_bytes = Picoseconds{sizes.block} *
                          (work.copies * profile.copy_per_kib + work.sums * profile.sum_per_kib +
                           work.encodes * sizes.priced.encode + work.decodes * sizes.priced.decode);
  for (const Level level : levels_) {
    per_pass += Picoseconds{work.traffic[level].messages} * profile.links[level].per_message;
    for_bytes += sizes.bytes_of(work.traffic[level].touched) * profile.links[level].per_kib;
  }
  return per_pass * sizes.tiles + for_bytes / 1024;
}

// A host's ranks share its links, and the levels of the network share one device.
Picoseconds Load::wire_time(const HostSample& host, const Sizes& sizes,
                            const Profile& profile) const {
  const auto total = [&](const Sizes& of, auto volume_in) {
    Picoseconds bytes = 0;
    for (const auto& [work, count] : host.ranks) bytes += count * of.bytes_of(volume_in(work));
    return bytes;
  };
  const auto fuller_way = [&](const Sizes& of, Level level) {
    return std::max(total(of, [&](const Work& work) { return work.traffic[level].out; }),
                    total(of, [&](const Work& work) { return work.traffic[level].in; }));
  };
  // A shaped link saves up credit while it is idle. Short calls follow each other with no pause, so
  // they get none.
  constexpr std::uint64_t kShortCall = 8192;
  Sizes short_call = sizes;
  short_call.block =
      std::min(sizes.block,
               kShortCall / (shape_of(family_).input == Shape::whole ? pieces_ : topology_.size()));

  Picoseconds slowest = 0, network = 0;
  for (const Level level : levels_) {
    const Picoseconds bytes = fuller_way(sizes, level);
    const std::uint64_t wire = topology_.wire(host.first_rank, level);
    if (is_network(level))
      network += std::max(beyond(bytes, profile.credit_bytes), fuller_way(short_call, level)) *
                 wire * profile.wire_load / 1000;
    slowest = std::max(slowest, is_network(level) ? network : bytes * wire);
  }
  // If all hosts behave like this one, each link of the grid carries as much as this host's blocks
  // times their hops.
  for (int way = 0; way < 2 * kAxes; ++way) {
    const std::uint64_t wire = topology_.grid().wire[way / 2];
    if (wire > 0)
      slowest =
          std::max(slowest, total(sizes, [&](const Work& work) { return work.hops[way]; }) * wire);
  }
  // Flows that meet on a full link lose up to a twentieth of it.
  return std::max(slowest, network + network * (senders_ - 1) / senders_ / 20) / 1024;
}

}  // namespace ringlet
