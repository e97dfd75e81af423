#include <algorithm>

#include "sharding/boxes.hpp"

namespace ringlet {
namespace {

MeshAxes replicating_axes(const Sharding& layout) {
  return sharding::as_mesh_axes(sharding::axes_besides(layout.mesh(), sharding::used_axes(layout)));
}

}  // namespace

Sharding::Sharding(Mesh mesh, const PartitionSpec& spec, const MeshAxes& partial, Uneven uneven)
    : mesh_(std::move(mesh)), uneven_(uneven) {
  if (spec.size() > sharding::kMostAxes) {
    sharding::reject("the spec has {} entries, but the limit is {}", spec.size(),
                     sharding::kMostAxes);
  }
  // An entry's number, or spec.size() for the partial axes.
  std::vector<std::optional<std::size_t>> users(mesh_.shape().size());
  const auto place = [&](std::size_t entry) {
    return entry < spec.size() ? fmt::format("entry {} of the spec", entry) : "partial";
  };
  const auto look_up = [&](const MeshAxes& axes, std::size_t entry) {
    std::vector<int> indices;
    try {
      for (const MeshAxis& axis : axes) {
        const int index = indices.emplace_back(mesh_.index_of(axis));
        if (const auto user = std::exchange(users[index], entry)) {
          sharding::reject("the axis {} is already used in {}", sharding::axis_label(mesh_, index),
                           place(*user));
        }
      }
    } catch (const Error& error) {
      sharding::reject("{}: {}", place(entry), error.what());
    }
    return indices;
  };
  spec_.reserve(spec.size());
  for (const MeshAxes& axes : spec) spec_.push_back(look_up(axes, spec_.size()));
  partial_ = look_up(partial, spec.size());
  std::ranges::sort(partial_);
}

std::string Sharding::text() const {
  std::vector<std::string> entries;
  entries.reserve(spec_.size());
  for (const std::vector<int>& axes : spec_) {
    entries.push_back(axes.empty() ? "-" : sharding::axes_label(mesh_, axes));
  }
  std::string text = fmt::format("({})", fmt::join(entries, ", "));
  if (!partial_.empty()) text += fmt::format(" partial({})", sharding::axes_label(mesh_, partial_));
  return text;
}

Box Sharding::slice(const TensorShape& shape, int device) const {
  sharding::check_shape(*this, shape);
  const std::vector<int> coordinates = mesh_.coordinates(device);
  Box box(shape.size());
  for (std::size_t d = 0; d < box.size(); ++d) {
    const int tile = sharding::index_along(mesh_, spec_[d], coordinates);
    box[d] = sharding::tile_interval(*this, d, shape[d], tile);
  }
  return box;
}

std::map<int, Box> Sharding::slices(const TensorShape& shape) const {
  std::map<int, Box> boxes;
  for (const int device : mesh_.device_ids()) boxes.emplace(device, slice(shape, device));
  return boxes;
}

std::vector<std::vector<int>> Sharding::replication_groups() const {
  std::vector<std::vector<int>> groups = mesh_.groups(replicating_axes(*this));
  const sharding::Axes used = sharding::used_axes(*this);
  std::vector<std::vector<int>> by_tile(groups.size());
  for (std::vector<int>& group : groups) {
    const int tile = sharding::index_along(mesh_, used, mesh_.coordinates(group.front()));
    by_tile[tile] = std::move(group);
  }
  return by_tile;
}

Communicator Sharding::replicas(Communicator& world) const {
  return mesh_.communicator(world, replicating_axes(*this));
}

}  // namespace ringlet
