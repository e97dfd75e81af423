#include "sharding/axes.hpp"

#include <algorithm>
#include <numeric>

namespace ringlet::sharding {

std::vector<int> first_numbers(std::size_t count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

int count_devices(std::span<const int> sizes, std::string_view what) {
  std::int64_t count = 1;
  for (const int size : sizes) {
    if (size < 1) reject("{} [{}] has a size below 1", what, fmt::join(sizes, ","));
    count *= size;
    if (count > kMostDevices) {
      reject("{} [{}] is past the limit of {} devices", what, fmt::join(sizes, ","), kMostDevices);
    }
  }
  return static_cast<int>(count);
}

std::vector<int> transposed_numbers(std::span<const int> shape, std::span<const int> order) {
  std::vector<int> numbers = {0};
  for (const int axis : order) {
    if (shape[axis] == 1) continue;
    const int stride = std::accumulate(shape.begin() + axis + 1, shape.end(), 1, std::multiplies());
    std::vector<int> longer;
    longer.reserve(numbers.size() * shape[axis]);
    for (const int number : numbers) {
      for (int i = 0; i < shape[axis]; ++i) longer.push_back(number + i * stride);
    }
    numbers = std::move(longer);
  }
  return numbers;
}

std::string axis_label(const Mesh& mesh, int axis) {
  return mesh.axis_names().empty() ? std::to_string(axis) : mesh.axis_names()[axis];
}

std::string axes_label(const Mesh& mesh, const Axes& axes) {
  std::string label;
  for (const int axis : axes) {
    if (!label.empty()) label += '+';
    label += axis_label(mesh, axis);
  }
  return label;
}

int size_along(const Mesh& mesh, const Axes& axes) {
  int size = 1;
  for (const int axis : axes) size *= mesh.shape()[axis];
  return size;
}

int index_along(const Mesh& mesh, const Axes& axes, std::span<const int> coordinates) {
  int index = 0;
  for (const int axis : axes) index = index * mesh.shape()[axis] + coordinates[axis];
  return index;
}

Axes axes_besides(const Mesh& mesh, const Axes& axes) {
  Axes others = first_numbers(mesh.shape().size());
  for (const int axis : axes) std::erase(others, axis);
  return others;
}

MeshAxes as_mesh_axes(const Axes& axes) { return {axes.begin(), axes.end()}; }

void check_ranks(const Mesh& mesh, int ranks) {
  const int last = std::ranges::max(mesh.device_ids());
  if (last >= ranks) reject("the mesh has device {}, but there are only {} ranks", last, ranks);
}

Axes used_axes(const Sharding& sharding) {
  Axes used;
  for (const Axes& axes : sharding.spec()) used.insert(used.end(), axes.begin(), axes.end());
  used.insert(used.end(), sharding.partial().begin(), sharding.partial().end());
  return used;
}

Sharding make_sharding(const Mesh& mesh, const Splits& splits, const Axes& partial, Uneven uneven) {
  PartitionSpec spec(splits.size());
  std::ranges::transform(splits, spec.begin(), as_mesh_axes);
  return {mesh, spec, as_mesh_axes(partial), uneven};
}

Sharding simplified(const Sharding& sharding) {
  const auto is_unit = [&](int axis) { return sharding.mesh().shape()[axis] == 1; };
  Splits splits = sharding.spec();
  Axes partial = sharding.partial();
  std::size_t dropped = std::erase_if(partial, is_unit);
  for (Axes& axes : splits) dropped += std::erase_if(axes, is_unit);
  if (dropped == 0) return sharding;
  return make_sharding(sharding.mesh(), splits, partial, sharding.uneven());
}

}  // namespace ringlet::sharding
