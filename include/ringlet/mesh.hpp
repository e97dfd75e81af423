// Devices arranged along named axes. Where a communicator is involved, a device id is a rank.
#pragma once

#include <ringlet/cluster.hpp>

#include <array>
#include <variant>

namespace ringlet {

/// An axis, by index or by name.
using MeshAxis = std::variant<int, std::string>;
using MeshAxes = std::vector<MeshAxis>;

/// Immutable, and cheap to copy.
class RINGLET_EXPORT Mesh {
 public:
  /// Device ids are distinct and in row-major order. Without them, devices count from 0.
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

  /// The sets of devices that differ only along these axes. In each, the last axis varies fastest.
  std::vector<std::vector<int>> groups(const MeshAxes& axes) const;
  /// This rank's one of those groups, or an empty handle if it is not in the mesh. It sends
  /// nothing. As with Communicator::subset, a group's members make theirs in the same order.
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

/// A mesh in the order of PyTorch/XLA's HybridMesh. Axis k spans dcn[k] slices, and ici[k] devices
/// within each. An empty `dcn` is all ones. Put the most talkative axis last.
RINGLET_EXPORT Mesh hybrid_mesh(std::span<const Chip> chips, const std::vector<int>& ici,
                                std::vector<int> dcn = {},
                                std::vector<std::string> axis_names = {});
/// The same for a cluster's ranks, where the last axes stay within a host as far as they can.
RINGLET_EXPORT Mesh hybrid_mesh(const Cluster& cluster, const std::vector<int>& ici,
                                std::vector<int> dcn = {},
                                std::vector<std::string> axis_names = {});

inline namespace RINGLET_INPUTS {

/// One training step of a stack of like layers. Sizes are those of the unsplit model and batch.
struct TrainingStep {
  std::size_t parameter_bytes = 0;  ///< Gradients are as large.
  std::size_t optimizer_bytes = 0;
  std::size_t activation_bytes = 0;  ///< What one layer hands to the next.
  std::size_t saved_bytes = 0;       ///< What one layer keeps for the backward pass.
  int layers = 0;                    ///< Zero is unknown, here and for the batch.
  int batch = 0;
  int microbatches = 1;
  int allreduces_per_layer = 4;  ///< Of activations along "model", forward and backward.
  double compute_seconds = 0;    ///< On one device.
  std::size_t memory_limit = 0;  ///< For each device. Zero is none.
};

}  // namespace RINGLET_INPUTS

/// The sizes of a mesh's axes. Zero leaves one open.
struct Degrees {
  int data = 0;
  int pipeline = 0;
  int model = 0;
};

struct Parallelism {
  Mesh mesh;                     ///< Its axes are "data", "pipeline" and "model".
  double seconds = 0;            ///< Predicted for a step.
  std::size_t memory_bytes = 0;  ///< Predicted for a device.
};

// What parallelize calls.
RINGLET_EXPORT Parallelism parallelize_sized(const Cluster& cluster, std::string_view scheme,
                                             SizedInput training_step, Degrees degrees);

/// Divides a cluster by a scheme:
/// - "data", "model" or "pipeline": that axis has all the ranks.
/// - "hybrid": the given degrees. Left open, "model" is a host and "data" takes the rest.
/// - "adaptive": the open degrees are those of the quickest step that fits the memory limit.
/// The axis that talks most in `step` gets the fastest links. With no step, that is "model".
inline Parallelism parallelize(const Cluster& cluster, std::string_view scheme,
                               const TrainingStep& step = {}, Degrees degrees = {}) {
  return parallelize_sized(cluster, scheme, SizedInput::of(step), degrees);
}

}  // namespace ringlet
