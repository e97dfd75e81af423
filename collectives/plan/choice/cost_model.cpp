#include "collectives/plan/choice/cost_model.hpp"

#include "base/error.hpp"
#include "collectives/plan/choice/tiles.hpp"

namespace ringlet {
namespace {

/// The size to choose by: the buffer's, or a block's.
std::uint64_t bytes_of(const Signature& signature, int size) {
  // Counts that not all ranks know must not sway the choice.
  constexpr std::uint64_t kUnknownBlock = 64 << 10;
  const std::uint64_t bytes = signature.count * size_of(signature.type);
  if (!shape_of(signature.collective).listed) return bytes;
  return signature.collective == Collective::all_to_all_v ? kUnknownBlock : bytes / size;
}

}  // namespace

std::optional<Level> first_compressed(const Compression& compression, const Topology& topology) {
  const Level level = compression.links == Compression::Links::all     ? Level::cache
                      : compression.links == Compression::Links::hosts ? Level::slice
                                                                       : Level::cluster;
  const bool used = compression.digest != 0 && topology.size() > 1 && topology.widest() >= level;
  return used ? std::optional(level) : std::nullopt;
}

Demand::Demand(const Signature& signature, const Compression& compression, const Topology& topology)
    : collective(signature.collective) {
  if (compression.codec != nullptr) encodes_from = first_compressed(compression, topology);
  if (shape_of(collective).reduces) {
    reducer = find_reducer(signature.type, signature.op);
    if (reducer.combine == nullptr) {
      fail(ErrorCode::invalid_argument, "the type {} has no operator {}", name_of(signature.type),
           name_of(signature.op));
    }
  }
  priced.bytes = bytes_of(signature, topology.size());
  priced.tile = tile_for(collective, priced.bytes, topology);
  priced.widening = std::max<std::size_t>(1, reducer.partial_size / size_of(signature.type));
  if (!encodes_from) return;
  const CodecTraits traits = compression.codec->traits();
  const std::uint64_t as_f32 = 1024 * sizeof(float) / size_of(signature.type);
  // The factor is a power of two, so the product does not depend on the rounding mode.
  priced.encoded = static_cast<std::uint64_t>(std::clamp(traits.ratio, 0.0, 16.0) *
                                              static_cast<double>(as_f32)) +
                   1;
  priced.encode = as_f32 * traits.encode_picoseconds;
  priced.decode = as_f32 * traits.decode_picoseconds;
}

const Load& CostModel::load(const Algorithm& algorithm, const Demand& demand) {
  return loads_
      .try_emplace({&algorithm, demand.encodes_from}, algorithm, topology_, demand.encodes_from)
      .first->second;
}

std::vector<Price> CostModel::prices(const Demand& demand) {
  std::vector<Price> all;
  for (const Algorithm& algorithm : algorithms_for(demand.collective)) {
    if (demand.encodes_from && algorithm.limit == Algorithm::lossless_only) continue;
    if (algorithm.has_fixed_order != demand.needs_fixed_order) continue;
    const Load& its = load(algorithm, demand);
    if (its.encodings() <= kMostEncodings)
      all.push_back({its.price(demand.priced, topology_.profile()), &algorithm, &its});
  }
  std::ranges::stable_sort(all, {}, &Price::total);
  return all;
}

Picoseconds CostModel::lower_bound(const Demand& demand) const {
  if (topology_.size() == 1) return 0;
  const Profile& profile = topology_.profile();
  const Shape& shape = shape_of(demand.collective);
  const Hosts& hosts = topology_.hosts();
  const Picoseconds latency = Picoseconds{profile.links[topology_.widest()].latency} *
                              (shape.rooted == Shape::no_root ? 1000 : profile.one_way_share) /
                              1000;
  const Picoseconds bytes = Picoseconds{demand.priced.bytes} *
                            std::min<std::uint64_t>(demand.priced.encoded, 1024) / 1024;
  if (hosts.size() == 1)
    return std::max(latency, bytes * profile.links[Level::cache].per_kib / 1024);

  const auto time_of = [&](Picoseconds moved, int rank) {
    return beyond(moved, profile.credit_bytes) * topology_.wire(rank, Level::slice) *
           std::min<std::uint64_t>(profile.wire_load, 1000) / 1000 / 1024;
  };
  Picoseconds longest = latency;
  Picoseconds evenly = ~Picoseconds{0};  // On the fastest link, a host's share of 2n(H-1) bytes.
  for (const std::vector<int>& host : hosts) {
    const std::size_t others = topology_.size() - host.size();
    const std::size_t blocks = shape.input == Shape::whole              ? 1
                               : shape.family == Collective::all_to_all ? others * host.size()
                               : shape.rooted == Shape::no_root         ? others
                                                                : std::min(others, host.size());
    if (shape.family != Collective::permute)
      longest = std::max(longest, time_of(bytes * blocks, host[0]));
    evenly = std::min(evenly, time_of(2 * bytes * (hosts.size() - 1) / hosts.size(), host[0]));
  }
  return shape.family == Collective::allreduce ? std::max(longest, evenly) : longest;
}

}  // namespace ringlet
