#include <algorithm>
#include <unordered_map>

#include "sharding/axes.hpp"

namespace ringlet {

using sharding::reject;

struct Mesh::Data {
  std::vector<int> shape;
  std::vector<std::string> names;
  std::vector<int> ids;
  std::unordered_map<int, int> positions;
};

Mesh::Mesh(std::vector<int> shape, std::vector<std::string> axis_names,
           std::vector<int> device_ids) {
  if (shape.size() > sharding::kMostAxes) {
    reject("the mesh has {} axes, but the limit is {}", shape.size(), sharding::kMostAxes);
  }
  const int size = sharding::count_devices(shape, "the mesh's shape");
  if (!axis_names.empty() && axis_names.size() != shape.size()) {
    reject("the mesh has {} axes, but {} names", shape.size(), axis_names.size());
  }
  for (const std::string& name : axis_names) {
    if (name.empty()) reject("one of the mesh's axis names is empty");
    if (std::ranges::count(axis_names, name) > 1) reject("the mesh has two axes \"{}\"", name);
  }
  if (device_ids.empty()) device_ids = sharding::first_numbers(size);
  if (std::ssize(device_ids) != size) {
    reject("a mesh of shape [{}] needs {} device ids, not {}", fmt::join(shape, ","), size,
           device_ids.size());
  }
  std::unordered_map<int, int> positions;
  for (int position = 0; position < size; ++position) {
    const int id = device_ids[position];
    if (id < 0) reject("the mesh's device id {} is negative", id);
    if (!positions.emplace(id, position).second) reject("the mesh has device {} twice", id);
  }
  data_ = std::make_shared<Data>(
      Data{std::move(shape), std::move(axis_names), std::move(device_ids), std::move(positions)});
}

const std::vector<int>& Mesh::shape() const { return data_->shape; }
const std::vector<std::string>& Mesh::axis_names() const { return data_->names; }
const std::vector<int>& Mesh::device_ids() const { return data_->ids; }
int Mesh::size() const { return static_cast<int>(data_->ids.size()); }
bool Mesh::contains(int device) const { return data_->positions.contains(device); }

bool Mesh::operator==(const Mesh& other) const {
  return data_ == other.data_ || (shape() == other.shape() && axis_names() == other.axis_names() &&
                                  device_ids() == other.device_ids());
}

int Mesh::index_of(const MeshAxis& axis) const {
  if (const int* index = std::get_if<int>(&axis)) {
    if (*index >= 0 && *index < std::ssize(shape())) return *index;
    reject("the mesh has no axis {}: it has {}, counted from 0", *index, shape().size());
  }
  const std::string& name = std::get<std::string>(axis);
  const auto found = std::ranges::find(axis_names(), name);
  if (found != axis_names().end()) return static_cast<int>(found - axis_names().begin());
  if (axis_names().empty()) reject("the mesh has no axis \"{}\": its axes have no names", name);
  reject("the mesh has no axis \"{}\": it has {}", name, fmt::join(axis_names(), ", "));
}

std::vector<int> Mesh::coordinates(int device) const {
  const auto found = data_->positions.find(device);
  if (found == data_->positions.end()) reject("device {} is not in the mesh", device);
  std::vector<int> coordinates(shape().size());
  int rest = found->second;
  for (std::size_t axis = coordinates.size(); axis-- > 0; rest /= shape()[axis]) {
    coordinates[axis] = rest % shape()[axis];
  }
  return coordinates;
}

std::vector<std::vector<int>> Mesh::groups(const MeshAxes& axes) const {
  sharding::Axes inner;
  for (const MeshAxis& axis : axes) {
    const int index = index_of(axis);
    if (std::ranges::count(inner, index) > 0) {
      reject("the axis {} is named twice", sharding::axis_label(*this, index));
    }
    inner.push_back(index);
  }
  sharding::Axes order = sharding::axes_besides(*this, inner);
  order.insert(order.end(), inner.begin(), inner.end());

  const int members = sharding::size_along(*this, inner);
  const std::vector<int> positions = sharding::transposed_numbers(shape(), order);
  std::vector<std::vector<int>> groups(size() / members);
  for (int i = 0; i < size(); ++i) groups[i / members].push_back(device_ids()[positions[i]]);
  return groups;
}

Communicator Mesh::communicator(Communicator& world, const MeshAxes& axes) const {
  // Keeps these apart from the caller's own subsets of the same ranks.
  constexpr std::uint64_t kTag = 0x6d657368;
  sharding::check_ranks(*this, world.size());
  for (const std::vector<int>& group : groups(axes)) {
    if (std::ranges::count(group, world.rank()) > 0) return world.subset(group, kTag);
  }
  return {};
}

}  // namespace ringlet
