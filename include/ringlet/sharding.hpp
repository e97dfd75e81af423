// How a tensor lies on a mesh, and moving it from one such layout to another.
//
//   const ringlet::Mesh mesh({2, 4}, {"data", "model"});
//   const ringlet::Sharding rows(mesh, {{"model"}, {}}), columns(mesh, {{}, {"model"}});
//   ringlet::Reshard(world, rows, columns, {1024, 1024}, ringlet::DataType::f32).run(in, out);
#pragma once

#include <ringlet/mesh.hpp>

#include <map>

namespace ringlet {

using TensorShape = std::vector<std::size_t>;

struct Interval {
  std::size_t start = 0;
  std::size_t stop = 0;
  std::size_t size() const { return stop - start; }
  bool operator==(const Interval&) const = default;
};

/// A part of a tensor: an interval of each dimension. A device stores its box row-major, unpadded.
using Box = std::vector<Interval>;

/// For each of a tensor's dimensions, the axes that split it, the most significant first.
using PartitionSpec = std::vector<MeshAxes>;

/// Where a length does not divide. Both round a shard's length up, so the last may be short or
/// empty. XLA cuts once by the product of a dimension's axes, and DTensor by each in turn.
enum class Uneven : std::uint8_t { xla, dtensor };

/// What the numbers in XLA's text are: places in a mesh's device list as in JAX, or device ids.
enum class Numbering : std::uint8_t { positions, ids };

class RINGLET_EXPORT Sharding {
 public:
  /// Along the `partial` axes, devices hold terms whose sum is the tensor. Unused axes replicate.
  Sharding(Mesh mesh, const PartitionSpec& spec, const MeshAxes& partial = {},
           Uneven uneven = Uneven::xla);

  /// Text that has no tiles, such as "{replicated}", needs `ndim`, the number of dimensions. If no
  /// spec on `mesh` says the same, the result has a mesh of its own, shaped like the tiles. It
  /// reads Shardy's text too, which names the mesh's axes.
  static Sharding from_hlo(std::string_view text, const Mesh& mesh,
                           std::optional<std::size_t> ndim = {},
                           Numbering numbering = Numbering::positions);
  std::string hlo(Numbering numbering = Numbering::positions) const;
  /// Such as `#sdy.sharding<@mesh, [{"data"}, {}]>`, as JAX prints it.
  std::string shardy() const;

  const Mesh& mesh() const { return mesh_; }
  /// Axes are given by index.
  const std::vector<std::vector<int>>& spec() const { return spec_; }
  const std::vector<int>& partial() const { return partial_; }
  Uneven uneven() const { return uneven_; }
  /// Such as "(data, -, model+x) partial(y)".
  std::string text() const;
  bool operator==(const Sharding&) const = default;

  Box slice(const TensorShape& shape, int device) const;
  std::map<int, Box> slices(const TensorShape& shape) const;

  /// The sets of devices that hold the same data. A device's place in its set is its replica id.
  std::vector<std::vector<int>> replication_groups() const;
  /// This rank's replication group, over which its shard's gradient is reduced. See
  /// Mesh::communicator.
  Communicator replicas(Communicator& world) const;

 private:
  Mesh mesh_;
  std::vector<std::vector<int>> spec_;
  std::vector<int> partial_;
  Uneven uneven_;
};

/// Checks any of XLA's or Shardy's sharding texts, also those that are no Sharding, and gives its
/// normal form: groups of one and metadata are dropped, and each replication group is sorted.
RINGLET_EXPORT std::string normalise_hlo(std::string_view text);

/// One step from a layout to another.
struct Move {
  /// In an exchange, each device fetches the pieces that it lacks from their nearest holders. A
  /// permute is an exchange of whole shards, and a slice is local.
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
  std::vector<int> axes;  ///< Those along which a collective runs.
  Sharding result;
  double seconds = 0;  ///< Predicted, with its copies.
};

RINGLET_EXPORT std::string_view name_of(Move::Kind kind);

/// The cheapest moves under the cost model. There are none if each device has its part already.
RINGLET_EXPORT std::vector<Move> plan_reshard(const Cluster& cluster, const Sharding& source,
                                              const Sharding& target, const TensorShape& shape,
                                              DataType type);

/// A change of layout, planned once and run many times. It keeps its own communicators and scratch.
class RINGLET_EXPORT Reshard {
 public:
  /// Called by all of `world`'s ranks, which check that their arguments agree. The meshes may
  /// differ, and need not have every rank.
  Reshard(Communicator& world, const Sharding& source, const Sharding& target,
          const TensorShape& shape, DataType type);
  Reshard(Reshard&& other) noexcept;
  Reshard& operator=(Reshard&& other) noexcept;
  ~Reshard();

  const std::vector<Move>& moves() const;
  /// The elements of this rank's boxes. Outside a mesh it has none, and the buffer may be null.
  std::size_t input_count() const;
  std::size_t output_count() const;

  /// Called by all ranks, one thread at a time. The buffers may not overlap.
  void run(const void* input, void* output);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ringlet
