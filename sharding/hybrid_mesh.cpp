// The device order of PyTorch/XLA's HybridMesh.
#include <algorithm>
#include <tuple>

#include "sharding/prices.hpp"

namespace ringlet {
namespace sharding {
namespace {

/// A number for each of the physical axes x, y and z.
using Triple = std::array<int, 3>;
/// What each logical axis takes of the physical ones.
using Shares = std::vector<Triple>;

std::optional<Shares> share_whole_axes(const Triple& physical, const std::vector<int>& logical) {
  // Bit k stands for physical axis k. Larger sets come first, each size in lexicographic order.
  constexpr std::array kSets = {0b111, 0b011, 0b101, 0b110, 0b001, 0b010, 0b100};
  const auto share_of = [&](int set) {
    Triple share{};
    for (int k = 0; k < 3; ++k) share[k] = (set >> k & 1) != 0 ? physical[k] : 1;
    return share;
  };
  Shares shares(logical.size(), {1, 1, 1});
  int used = 0;
  for (std::size_t axis = logical.size(); axis-- > 0;) {
    const auto* set = std::ranges::find_if(kSets, [&](int candidate) {
      const Triple share = share_of(candidate);
      return (candidate & used) == 0 && share[0] * share[1] * share[2] == logical[axis];
    });
    if (set != kSets.end()) {
      shares[axis] = share_of(*set);
      used |= *set;
    } else if (logical[axis] > 1) {
      return std::nullopt;
    }
  }
  return shares;
}

/// Greater is better.
std::tuple<int, int, int, Triple> merit_of(const Triple& share, const Triple& physical,
                                           const Triple& left) {
  int whole_size = 1;
  int whole_axes = 0;
  int reused_size = 1;
  for (int k = 0; k < 3; ++k) {
    if (share[k] == physical[k] && share[k] > 1) {
      whole_size *= share[k];
      ++whole_axes;
    }
    if (left[k] < physical[k]) reused_size *= share[k];
  }
  return {whole_size, whole_axes, reused_size, share};
}

Shares share_split_axes(const Triple& physical, const std::vector<int>& logical) {
  Shares shares(logical.size());
  Triple left = physical;
  for (std::size_t axis = logical.size(); axis-- > 0;) {
    const int size = logical[axis];
    std::tuple<int, int, int, Triple> best{};
    for (int x = 1; x <= left[0]; ++x) {
      if (left[0] % x != 0 || size % x != 0) continue;
      for (int y = 1; y <= left[1]; ++y) {
        if (left[1] % y != 0 || size / x % y != 0 || left[2] % (size / x / y) != 0) continue;
        best = std::max(best, merit_of({x, y, size / x / y}, physical, left));
      }
    }
    shares[axis] = std::get<Triple>(best);
    for (int k = 0; k < 3; ++k) left[k] /= shares[axis][k];
  }
  return shares;
}

/// One slice's ids, row-major over `logical`.
std::vector<int> arrange_slice(std::vector<Chip> chips, const std::vector<int>& logical) {
  std::ranges::sort(chips, {}, &Chip::coordinates);
  const Triple& first = chips.front().coordinates;
  Triple physical{};
  for (int k = 0; k < 3; ++k) {
    const std::int64_t length = std::int64_t{chips.back().coordinates[k]} - first[k] + 1;
    physical[k] = static_cast<int>(std::clamp<std::int64_t>(length, 1, std::ssize(chips)));
  }
  bool full = std::int64_t{physical[0]} * physical[1] * physical[2] == std::ssize(chips);
  for (int i = 0; full && i < std::ssize(chips); ++i) {
    full = chips[i].coordinates == Triple{first[0] + i / (physical[1] * physical[2]),
                                          first[1] + i / physical[2] % physical[1],
                                          first[2] + i % physical[2]};
  }
  if (!full) {
    reject("the coordinates in slice {} do not fill a block, with one device at each place",
           chips.front().slice);
  }

  const std::optional<Shares> whole = share_whole_axes(physical, logical);
  const Shares shares = whole ? *whole : share_split_axes(physical, logical);
  // Cut each physical axis into its shares, and then bring each logical axis's shares together.
  const std::size_t axes = logical.size();
  std::vector<int> shape(3 * axes);
  std::vector<int> order(3 * axes);
  for (std::size_t axis = 0; axis < axes; ++axis) {
    for (std::size_t k = 0; k < 3; ++k) {
      shape[k * axes + axis] = shares[axis][k];
      order[axis * 3 + k] = static_cast<int>(k * axes + axis);
    }
  }
  std::vector<int> ids = transposed_numbers(shape, order);
  for (int& id : ids) id = chips[id].id;
  return ids;
}

}  // namespace
}  // namespace sharding

Mesh hybrid_mesh(std::span<const Chip> chips, const std::vector<int>& ici, std::vector<int> dcn,
                 std::vector<std::string> axis_names) {
  using sharding::reject;
  const int axes = static_cast<int>(ici.size());
  if (dcn.empty()) dcn.assign(axes, 1);
  if (dcn.size() != ici.size()) reject("ici has {} axes, but dcn has {}", axes, dcn.size());
  const int per_slice = sharding::count_devices(ici, "ici");
  const int slice_count = sharding::count_devices(dcn, "dcn");

  std::map<int, std::vector<Chip>> slices;
  for (const Chip& chip : chips) slices[chip.slice].push_back(chip);
  if (std::ssize(slices) != slice_count) {
    reject("dcn [{}] makes {} slices, but there are {}", fmt::join(dcn, ","), slice_count,
           slices.size());
  }
  std::vector<int> by_slice;
  for (const auto& [slice, members] : slices) {
    if (std::ssize(members) != per_slice) {
      reject("ici [{}] makes {} devices, but slice {} has {}", fmt::join(ici, ","), per_slice,
             slice, members.size());
    }
    const std::vector<int> arranged = sharding::arrange_slice(members, ici);
    by_slice.insert(by_slice.end(), arranged.begin(), arranged.end());
  }

  // by_slice has the shape dcn + ici. Put each axis's two parts side by side.
  std::vector<int> both = dcn;
  both.insert(both.end(), ici.begin(), ici.end());
  std::vector<int> order;
  std::vector<int> shape(axes);
  for (int axis = 0; axis < axes; ++axis) {
    order.insert(order.end(), {axis, axes + axis});
    shape[axis] = dcn[axis] * ici[axis];
  }
  std::vector<int> ids = sharding::transposed_numbers(both, order);
  for (int& id : ids) id = by_slice[id];
  return Mesh(std::move(shape), std::move(axis_names), std::move(ids));
}

Mesh hybrid_mesh(const Cluster& cluster, const std::vector<int>& ici, std::vector<int> dcn,
                 std::vector<std::string> axis_names) {
  // A slice is one line of ranks, host after host.
  std::map<int, int> lengths;
  std::vector<Chip> chips;
  chips.reserve(cluster.size());
  for (const int rank : sharding::ranks_by_place(cluster)) {
    const int slice = cluster.slice_of(rank);
    chips.push_back({rank, slice, {lengths[slice]++, 0, 0}});
  }
  return hybrid_mesh(chips, ici, std::move(dcn), std::move(axis_names));
}

}  // namespace ringlet
