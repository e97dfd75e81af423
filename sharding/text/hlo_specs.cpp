// Between specs and XLA's tile assignments.
#include <algorithm>

#include "sharding/axes.hpp"
#include "sharding/text/hlo_text.hpp"
#include "sharding/text/shardy_text.hpp"

namespace ringlet {
namespace sharding {
namespace {

/// The text's layout on a mesh that is its tile assignment.
Sharding on_own_mesh(const HloSharding& hlo, std::vector<int> ids) {
  const std::size_t ndim = hlo.tiles().size() - hlo.groups().size();
  Splits splits(ndim);
  for (std::size_t d = 0; d < ndim; ++d) splits[d] = {static_cast<int>(d)};
  Axes partial;
  for (std::size_t group = 0; group < hlo.groups().size(); ++group) {
    if (hlo.groups()[group] == HloSharding::unreduced) partial = {static_cast<int>(ndim + group)};
  }
  return make_sharding(Mesh(hlo.tiles(), {}, std::move(ids)), splits, partial);
}

/// Which tile a device has of each dimension, and last which term of the sum.
std::vector<int> tiles_of(const Sharding& layout, int device) {
  const std::vector<int> coordinates = layout.mesh().coordinates(device);
  Splits lists = layout.spec();
  lists.push_back(layout.partial());
  std::vector<int> tiles(lists.size());
  for (std::size_t d = 0; d < tiles.size(); ++d) {
    tiles[d] = index_along(layout.mesh(), lists[d], coordinates);
  }
  return tiles;
}

/// The same layout as a spec on another mesh of the same devices, if there is one.
std::optional<Sharding> as_spec_on(const Mesh& mesh, const Sharding& layout) {
  // One step along an axis shows which dimension it splits, and how significant it is there.
  std::vector<std::multimap<int, int, std::greater<>>> steps(layout.spec().size() + 1);
  int stride = mesh.size();
  for (int axis = 0; axis < std::ssize(mesh.shape()); ++axis) {
    if (mesh.shape()[axis] == 1) continue;
    stride /= mesh.shape()[axis];
    const std::vector<int> tiles = tiles_of(layout, mesh.device_ids()[stride]);
    const auto moved = std::ranges::max_element(tiles);
    if (*moved > 0) steps[moved - tiles.begin()].emplace(*moved, axis);
  }
  Splits splits(steps.size());
  for (std::size_t d = 0; d < steps.size(); ++d) {
    for (const auto& [step, axis] : steps[d]) splits[d].push_back(axis);
  }
  const Axes partial = splits.back();
  splits.pop_back();
  Sharding guess = make_sharding(mesh, splits, partial);
  for (const int device : mesh.device_ids()) {
    if (tiles_of(guess, device) != tiles_of(layout, device)) return std::nullopt;
  }
  return guess;
}

std::vector<int> device_ids_in(const HloSharding& hlo, const Mesh& mesh, Numbering numbering) {
  std::vector<int> ids = hlo.devices();
  for (int& id : ids) {
    if (numbering == Numbering::ids ? !mesh.contains(id) : id >= mesh.size()) {
      reject("the sharding text has {} {}, which is not in the mesh of {} devices",
             numbering == Numbering::ids ? "device" : "position", id, mesh.size());
    }
    if (numbering == Numbering::positions) id = mesh.device_ids()[id];
  }
  return ids;
}

}  // namespace
}  // namespace sharding

Sharding Sharding::from_hlo(std::string_view text, const Mesh& mesh,
                            std::optional<std::size_t> ndim, Numbering numbering) {
  using namespace sharding;
  if (is_shardy(text)) return from_shardy(text, mesh, ndim);
  const HloSharding hlo(text);
  if (hlo.kind() == HloSharding::tuple) reject("the sharding text is a tuple; pass one element");
  if (hlo.kind() == HloSharding::manual || hlo.kind() == HloSharding::unknown ||
      std::ranges::count(hlo.groups(), HloSharding::manual) > 0) {
    reject("a manual or unknown sharding does not say where the data lies");
  }
  std::vector<int> ids = device_ids_in(hlo, mesh, numbering);

  if (hlo.kind() != HloSharding::tiled) {
    if (!ndim) reject("{} does not tell the number of dimensions, so pass ndim", hlo.text());
    if (*ndim > kMostAxes) reject("ndim {} is past the limit of {}", *ndim, kMostAxes);
    const Splits whole(*ndim);
    if (hlo.kind() == HloSharding::maximal) return make_sharding(Mesh({1}, {}, ids), whole);
    const bool sum = hlo.kind() == HloSharding::unreduced;
    return make_sharding(mesh, whole, sum ? axes_besides(mesh, {}) : Axes{});
  }
  const Sharding own = on_own_mesh(hlo, std::move(ids));
  if (ndim && *ndim != own.spec().size()) {
    reject("the sharding text is for a tensor of {} dimensions, not {}", own.spec().size(), *ndim);
  }
  return own.mesh().size() == mesh.size() ? as_spec_on(mesh, own).value_or(own) : own;
}

std::string Sharding::hlo(Numbering numbering) const {
  using namespace sharding;
  if (mesh_.size() == 1) return "{replicated}";
  Axes order = used_axes(*this);
  const Axes unused = axes_besides(mesh_, order);
  order.insert(order.end(), unused.begin(), unused.end());

  std::vector<int> tiles(spec_.size());
  for (std::size_t d = 0; d < tiles.size(); ++d) tiles[d] = size_along(mesh_, spec_[d]);
  tiles.insert(tiles.end(), {size_along(mesh_, partial_), size_along(mesh_, unused)});

  std::string devices;
  if (numbering == Numbering::positions) {
    devices = fmt::format("<=[{}]T({})", fmt::join(mesh_.shape(), ","), fmt::join(order, ","));
  } else {
    devices = fmt::format("{}", fmt::join(mesh_.groups(as_mesh_axes(order)).front(), ","));
  }
  // The most general form, from which normalising drops what is not needed.
  return normalise_hlo(fmt::format("{{devices=[{}]{} last_tile_dims={{unreduced, replicated}}}}",
                                   fmt::join(tiles, ","), devices));
}

}  // namespace ringlet
