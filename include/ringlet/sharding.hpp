// How a tensor lies on a mesh, and moving it from one such layout to another.
//
//   const ringlet::Mesh mesh({2, 4}, {"data", "model"});
//   const ringlet::Sharding rows(mesh, {{"model"}, {}}), columns(mesh, {{}, {"model"}});
//   ringlet::Reshard(world, rows, columns, {1024, 1024}, ringlet::DataType::f32).run(in, out);
#pragma once

#include <ringlet/mesh.hpp>

#include <map>

namespace ringlet {

/// A tensor has at most 64 dimensions and 2^52 elements.
using TensorShape = std::vector<std::size_t>;

struct Interval {
  std::size_t start = 0;
  std::size_t stop = 0;
  std::size_t size() const { return stop - start; }
  bool operator==(const Interval&) const = default;
};

/// A part of a tensor, as one interval for each dimension. A device stores its shard's box in
/// row-major order, without padding.
using Box = std::vector<Interval>;

/// For each of a tensor's dimensions, the mesh axes that split it, the most significant first. An
/// axis may appear only once.
using PartitionSpec = std::vector<MeshAxes>;

/// How to cut a dimension whose length does not divide evenly. Both rules round a shard's length
/// up, so later shards may be short or empty. XLA cuts once, by the product of the dimension's
/// axes. DTensor cuts by each axis in turn, in the spec's order. For example, 10 elements over two
/// axes of size 2 become 3, 3, 3, 1 with `xla`, and 3, 2, 3, 2 with `dtensor`.
enum class Uneven : std::uint8_t { xla, dtensor };

/// What the device numbers in XLA's sharding text mean: positions in the mesh's device list, as in
/// JAX, or device ids, as in PyTorch/XLA.
enum class Numbering : std::uint8_t { positions, ids };

class RINGLET_EXPORT Sharding {
 public:
  /// Along the `partial` axes, devices hold terms whose sum is the tensor. Unused axes replicate.
  Sharding(Mesh mesh, const PartitionSpec& spec, const MeshAxes& partial = {},
           Uneven uneven = Uneven::xla);

  /// Parses XLA's or Shardy's sharding text. Text without tiles, such as "{replicated}", needs
  /// `ndim`, the tensor's number of dimensions.
  /// - XLA: if no spec on `mesh` gives the same layout, the result has a mesh of its own, shaped
  ///   like the tiles. Comments and metadata are skipped. Tuples, {manual}, {unknown}, shard_as and
  ///   shard_like are refused. Unlike XLA, Ringlet also refuses a device list that is too short or
  ///   repeats a device.
  /// - Shardy: the axes must be those of `mesh`. An open dimension ("?") is split by just the axes
  ///   that it lists. A sub-axis, such as "x":(1)2, is refused.
  /// Text may have at most 8 MiB.
  static Sharding from_hlo(std::string_view text, const Mesh& mesh,
                           std::optional<std::size_t> ndim = {},
                           Numbering numbering = Numbering::positions);
  /// XLA's text, as JAX writes it. Partial axes become last_tile_dims={unreduced}.
  std::string hlo(Numbering numbering = Numbering::positions) const;
  /// Shardy's text as JAX prints it, such as `#sdy.sharding<@mesh, [{"data"}, {}]>`. The mesh's
  /// axes must have names.
  std::string shardy() const;

  const Mesh& mesh() const { return mesh_; }
  /// spec() and partial() give axes by index.
  const std::vector<std::vector<int>>& spec() const { return spec_; }
  const std::vector<int>& partial() const { return partial_; }
  Uneven uneven() const { return uneven_; }
  /// A short form for people, such as "(data, -, model+x) partial(y)".
  std::string text() const;
  bool operator==(const Sharding&) const = default;

  /// The part of a tensor of this shape that `device` holds. slices() gives every device's part.
  Box slice(const TensorShape& shape, int device) const;
  std::map<int, Box> slices(const TensorShape& shape) const;

  /// The groups of devices that hold the same data. A device's index in its group is its replica
  /// id.
  std::vector<std::vector<int>> replication_groups() const;
  /// A communicator for this rank's replication group, over which to reduce the gradient of its
  /// shard. The rules of Mesh::communicator apply.
  Communicator replicas(Communicator& world) const;

 private:
  Mesh mesh_;
  std::vector<std::vector<int>> spec_;
  std::vector<int> partial_;
  Uneven uneven_;
};

/// Checks XLA's or Shardy's sharding text and returns its normal form: groups of one and metadata
/// are dropped, and each replication group is sorted. Unlike from_hlo(), it also accepts text that
/// describes no single layout, such as a tuple, {manual} or {unknown}. The text may have at most
/// 8 MiB. XLA's text may have 65,536 shardings, in tuples up to 16 deep.
RINGLET_EXPORT std::string normalise_hlo(std::string_view text);

/// One step from one layout to another.
struct Move {
  /// - slice: an axis that replicated now splits a dimension. Nothing is sent.
  /// - all_gather: axes stop splitting.
  /// - all_to_all: axes pass from one dimension to another.
  /// - reduce_scatter, allreduce: partial axes are summed. One move sums them all, so 16-bit floats
  ///   are rounded once.
  /// - permute: whole shards change devices.
  /// - exchange: each device fetches the pieces that it lacks from their nearest holders.
  enum Kind : std::uint8_t {
    slice,
    all_gather,
    all_to_all,
    reduce_scatter,
    allreduce,
    permute,
    exchange
  };
  Kind kind;
  std::vector<int> axes;  ///< The mesh axes along which the collective runs.
  Sharding result;
  double seconds = 0;  ///< The predicted time, including local copies.
};

RINGLET_EXPORT std::string_view name_of(Move::Kind kind);

/// The cheapest moves from `source` to `target` under the cost model. The list is empty if every
/// device has its shard already. On a mesh with many axes or thousands of devices, the search has a
/// fixed budget, and returns the best path that it found. If only the target is a partial sum, its
/// first term gets the tensor and the other terms get zeros.
RINGLET_EXPORT std::vector<Move> plan_reshard(const Cluster& cluster, const Sharding& source,
                                              const Sharding& target, const TensorShape& shape,
                                              DataType type);

/// A change of layout, planned once and run many times. A Reshard owns its communicators and its
/// scratch memory. Most moves go in chunks of 256 KiB for each peer, and a plan of several moves
/// also keeps up to two whole shards.
///
/// A Reshard fails when `world` does, so aborting `world` ends a run() that is waiting. Every rank
/// that waits gets the same error. After a failure, make a new Reshard.
class RINGLET_EXPORT Reshard {
 public:
  /// All of `world`'s ranks must call this with the same arguments, or it throws
  /// ErrorCode::mismatch. The two meshes may differ, and need not contain every rank.
  Reshard(Communicator& world, const Sharding& source, const Sharding& target,
          const TensorShape& shape, DataType type);
  Reshard(Reshard&& other) noexcept;
  Reshard& operator=(Reshard&& other) noexcept;
  ~Reshard();

  const std::vector<Move>& moves() const;
  /// The number of elements in this rank's source shard and in its target shard. A rank that is not
  /// in that mesh has none, and may pass a null buffer to run().
  std::size_t input_count() const;
  std::size_t output_count() const;

  /// Moves the data. All ranks must call it, each from one thread at a time. The buffers must not
  /// overlap.
  void run(const void* input, void* output);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ringlet
