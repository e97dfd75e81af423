// Arithmetic on lists of mesh axes, given by index.
#pragma once

#include <ringlet/sharding.hpp>

#include "base/error.hpp"

namespace ringlet::sharding {

inline constexpr int kMostDevices = 1 << 20;
/// Of a mesh's axes, and of a tensor's dimensions.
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
/// The product of sizes that must be positive, and give at most kMostDevices. `what` is for errors.
int count_devices(std::span<const int> sizes, std::string_view what);
/// The numbers from 0, reshaped to `shape`, transposed to `order` and flattened.
std::vector<int> transposed_numbers(std::span<const int> shape, std::span<const int> order);

/// Its name, or else its index.
std::string axis_label(const Mesh& mesh, int axis);
std::string axes_label(const Mesh& mesh, const Axes& axes);
int size_along(const Mesh& mesh, const Axes& axes);
/// The coordinates on these axes as one number, whose most significant digit is the first.
int index_along(const Mesh& mesh, const Axes& axes, std::span<const int> coordinates);
/// The mesh's other axes, in its order.
Axes axes_besides(const Mesh& mesh, const Axes& axes);
MeshAxes as_mesh_axes(const Axes& axes);
/// Refuses a mesh with devices that are not among so many ranks.
void check_ranks(const Mesh& mesh, int ranks);

/// Those that split, in the spec's order, and then the partial ones.
Axes used_axes(const Sharding& sharding);
Sharding make_sharding(const Mesh& mesh, const Splits& splits, const Axes& partial = {},
                       Uneven uneven = Uneven::xla);
/// The same layout, with no mention of axes of size 1.
Sharding simplified(const Sharding& sharding);

}  // namespace ringlet::sharding
