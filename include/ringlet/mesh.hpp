// A mesh arranges devices along named axes. With a communicator, a device id is a rank.
#pragma once

#include <ringlet/cluster.hpp>

#include <array>
#include <variant>

namespace ringlet {

/// An axis, by index or by name.
using MeshAxis = std::variant<int, std::string>;
using MeshAxes = std::vector<MeshAxis>;

/// A mesh is immutable and cheap to copy. It has at most 2^20 devices and 64 axes.
class RINGLET_EXPORT Mesh {
 public:
  /// `device_ids` lists distinct ids in row-major order. The default is 0, 1, 2 and so on.
  explicit Mesh(std::vector<int> shape, std::vector<std::string> axis_names = {},
                std::vector<int> device_ids = {});

  const std::vector<int>& shape() const;
  const std::vector<std::string>& axis_names() const;
  const std::vector<int>& device_ids() const;
  int size() const;
  bool operator==(const Mesh& other) const;

  int index_of(const MeshAxis& axis) const;
  bool contains(int device) const;
  std::vector<int> coordinates(int device) const;

  /// The groups of devices whose coordinates differ only along `axes`. Within a group, the last of
  /// `axes` varies fastest. On a 2 x 2 mesh, groups({1}) is {{0, 1}, {2, 3}}.
  std::vector<std::vector<int>> groups(const MeshAxes& axes) const;
  /// A communicator for the one of groups(axes) that contains this rank, or an empty handle if this
  /// rank is not in the mesh. The call sends nothing. As with Communicator::subset, ranks that make
  /// several communicators for one group must make them in the same order.
  Communicator communicator(Communicator& world, const MeshAxes& axes) const;

 private:
  struct Data;
  std::shared_ptr<const Data> data_;
};

struct Chip {
  int id = 0;
  int slice = 0;
  std::array<int, 3> coordinates = {};  ///< Within its slice.
};

/// A mesh across slices, with the device order of PyTorch/XLA's HybridMesh. Axis k spans dcn[k]
/// slices, and ici[k] devices within each slice. An empty `dcn` means all ones. Put the axis with
/// the most traffic last.
RINGLET_EXPORT Mesh hybrid_mesh(std::span<const Chip> chips, const std::vector<int>& ici,
                                std::vector<int> dcn = {},
                                std::vector<std::string> axis_names = {});
/// A hybrid mesh of a cluster's ranks. The last axes stay within a host as far as they can.
RINGLET_EXPORT Mesh hybrid_mesh(const Cluster& cluster, const std::vector<int>& ici,
                                std::vector<int> dcn = {},
                                std::vector<std::string> axis_names = {});

inline namespace RINGLET_INPUTS {

/// One training step of a model whose layers are identical. Sizes are those of the whole model and
/// the whole batch, before any splitting.
struct TrainingStep {
  /// The gradients have the same size, and are reduced along "data".
  std::size_t parameter_bytes = 0;
  std::size_t optimizer_bytes = 0;
  std::size_t activation_bytes = 0;  ///< The output of one layer.
  /// What one layer keeps for the backward pass. Each of p pipeline stages is assumed to hold this
  /// for up to p microbatches at a time.
  std::size_t saved_bytes = 0;
  int layers = 0;  ///< For `layers` and `batch`, zero means unknown.
  int batch = 0;
  int microbatches = 1;
  /// Allreduces of activations along "model", in the forward and backward passes together.
  int allreduces_per_layer = 4;
  double compute_seconds = 0;    ///< The time of the whole step on one device.
  std::size_t memory_limit = 0;  ///< In bytes for each device. Zero means no limit.
};

}  // namespace RINGLET_INPUTS

/// The degrees of parallelism, which are the sizes of the mesh's axes. A degree of zero is open:
/// parallelize() chooses it.
struct Degrees {
  int data = 0;
  int pipeline = 0;
  int model = 0;
};

struct Parallelism {
  Mesh mesh;                     ///< Its axes are "data", "pipeline" and "model".
  double seconds = 0;            ///< The predicted time of a step.
  std::size_t memory_bytes = 0;  ///< The predicted memory of a device.
};

// The exported implementation of parallelize(). Call parallelize() instead.
RINGLET_EXPORT Parallelism parallelize_sized(const Cluster& cluster, std::string_view scheme,
                                             SizedInput training_step, Degrees degrees);

/// Arranges a cluster's ranks in a mesh with the axes "data", "pipeline" and "model". `scheme` is:
/// - "data", "model" or "pipeline": that axis has all the ranks.
/// - "hybrid": the given degrees. If left open, "model" spans a host and "data" takes the rest.
/// - "adaptive": the open degrees are those of the quickest step that fits the memory limit. This
///   scheme needs the step's parameter_bytes, activation_bytes and layers.
/// Every way to nest the axes is priced, so the axis with the most traffic gets the fastest links.
/// Without a `step`, "model" gets the fastest links and "data" the slowest. With p stages and m
/// microbatches, a step takes m + p - 1 times as long as one stage needs for one microbatch, plus
/// the allreduce of the gradients. Throws if no choice fits the memory limit.
inline Parallelism parallelize(const Cluster& cluster, std::string_view scheme,
                               const TrainingStep& step = {}, Degrees degrees = {}) {
  return parallelize_sized(cluster, scheme, SizedInput::of(step), degrees);
}

}  // namespace ringlet
