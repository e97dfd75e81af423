// Arithmetic on lists of mesh axes, given by index.
#pragma once

#include <ringlet/sharding.hpp>

#include "base/error.hpp"

namespace ringlet::sharding {

inline constexpr int kMostDevices = 1 << 20;
/// The limit on a mesh's axes, and on a tensor's dimensions.
inline constexpr std::size_t kMostAxes = 64;

using Axes = std::vector<int>;
/// A PartitionSpec whose axes have been looked up.
using Splits = std::vector<Axes>;

template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorCode::invalid_argument, format, std::forward<Args>(args)...);
}

/// 0, 1, ..., count - 1.
std::vector<int> first_numbers(std::size_t count);
/// The product of `sizes`. Refuses a size below 1 or a product above kMostDevices, and names `what`
/// in the error.
int count_devices(std::span<const int> sizes, std::string_view what);
/// The numbers from 0, reshaped to `shape`, transposed to `order` and flattened.
std::vector<int> transposed_numbers(std::span<const int> shape, std::span<const int> order);

/// The axis's name, or its index if it has none.
std::string axis_label(const Mesh& mesh, int axis);
std::string axes_label(const Mesh& mesh, const Axes& axes);
int size_along(const Mesh& mesh, const Axes& axes);
/// The coordinates on `axes` as one row-major index, with the first axis the most significant.
int index_along(const Mesh& mesh, const Axes& axes, std::span<const int> coordinates);
/// The mesh's other axes, in its order.
Axes axes_besides(const Mesh& mesh, const Axes& axes);
MeshAxes as_mesh_axes(const Axes& axes);
/// Refuses a mesh that has a device id of `ranks` or more.
void check_ranks(const Mesh& mesh, int ranks);

/// The axes that split, in the spec's order, and then the partial axes.
Axes used_axes(const Sharding& sharding);
Sharding make_sharding(const Mesh& mesh, const Splits& splits, const Axes& partial = {},
                       Uneven uneven = Uneven::xla);
/// The same layout, with no mention of axes of size 1.
Sharding simplified(const Sharding& sharding);

}  // namespace ringlet::sharding
