#include "sharding/prices.hpp"

#include <algorithm>
#include <set>

namespace ringlet::sharding {
namespace {

/// What one device does in an exchange.
struct Chores {
  std::size_t copied = 0;  // Elements.
  std::size_t runs = 0;
  int sent = 0;

  void copy(std::size_t count, std::size_t run) {
    copied += count;
    runs += count / run;
  }
};

}  // namespace

std::vector<int> ranks_by_place(const Cluster& cluster) {
  const std::vector<Place> places = places_in(cluster);
  std::vector<int> ranks = first_numbers(places.size());
  std::ranges::sort(ranks, {}, [&](int rank) { return std::pair(places[rank], rank); });
  return ranks;
}

Prices::Group& Prices::group_along(const Mesh& mesh, const Axes& axes) {
  for (Group& group : groups_) {
    if (group.axes == axes && group.mesh == mesh) return group;
  }
  const auto spread = [&](const std::vector<int>& ranks) {
    std::set<int> slices;
    std::set<int> hosts;
    for (const int rank : ranks) {
      slices.insert(places_[rank].slice);
      hosts.insert(places_[rank].host);
    }
    return std::pair(slices.size(), hosts.size());
  };
  const std::vector<std::vector<int>> all = mesh.groups(as_mesh_axes(axes));
  const std::vector<int>& widest = *std::ranges::max_element(all, {}, spread);
  return groups_.emplace_back(Group{mesh, axes, cluster_.subset(widest, all.size() > 1), {}});
}

double Prices::of_call(const Mesh& mesh, const Axes& axes, const Call& call) {
  if (size_along(mesh, axes) == 1) return 0;
  Group& group = group_along(mesh, axes);
  const std::tuple key(call.collective, call.count, call.type);
  if (const auto known = group.seconds.find(key); known != group.seconds.end()) {
    return known->second;
  }
  return group.seconds[key] = group.slowest.estimate(call).front().seconds;
}

double Prices::of_move(Move::Kind kind, const Axes& axes, const Sharding& from, const Sharding& to,
                       const TensorShape& shape, DataType type) {
  const Box before = largest_box(from, shape);
  const Box after = largest_box(to, shape);
  const Box piece = overlap(before, after);
  const std::size_t item = size_of(type);
  const std::size_t count = volume(piece);
  if (kind == Move::slice)
    return cluster_.copy_time(count * item, run_length(piece, before) * item);

  // A collective wants each device's piece in one run, so others are packed or unpacked.
  const auto staging = [&](const Box& whole) {
    const std::size_t run = run_length(piece, whole);
    return run == count ? 0 : cluster_.copy_time(volume(whole) * item, run * item);
  };
  const Call call{.collective = collective_named(name_of(kind)), .count = count, .type = type};
  return staging(before) + of_call(from.mesh(), axes, call) + staging(after);
}

ExchangePrice Prices::of_exchange(const Shards& from, const Shards& to, DataType type) const {
  const std::size_t item = size_of(type);
  std::vector<Transfer> transfers;
  std::vector<Chores> chores(places_.size());
  bool whole_shards = from.terms == to.terms;
  for_each_piece(from, to, places_, [&](const Shard& giver, const Shard& taker, const Box& piece) {
    const std::size_t count = volume(piece);
    const std::size_t read = run_length(piece, giver.box);
    const std::size_t written = run_length(piece, taker.box);
    whole_shards = whole_shards && piece == giver.box && piece == taker.box;
    if (giver.device == taker.device) {
      return chores[giver.device].copy(count, std::min(read, written));
    }
    transfers.push_back({giver.device, taker.device, count * item});
    ++chores[giver.device].sent;
    if (read < count) chores[giver.device].copy(count, read);
    if (written < count) chores[taker.device].copy(count, written);
  });

  ExchangePrice price;
  const Chores& busiest = *std::ranges::max_element(chores, {}, &Chores::copied);
  if (busiest.copied > 0) {
    price.seconds = cluster_.copy_time(busiest.copied * item, busiest.copied / busiest.runs * item);
  }
  if (transfers.empty()) return {Move::slice, price.seconds, whole_shards};
  price.seconds += cluster_.exchange_time(transfers);
  if (whole_shards && std::ranges::max_element(chores, {}, &Chores::sent)->sent == 1) {
    price.kind = Move::permute;
  }
  return price;
}

}  // namespace ringlet::sharding
