// One rank's part in one measurement: its buffers, its calls, and what they must produce.
#pragma once

#include <ringlet/call.hpp>

#include <functional>

#include "perf/memory.hpp"
#include "perf/pattern.hpp"

namespace perf {

/// `send` and `receive` both stand for a send to the next rank with a receive from the previous.
struct Case {
  ringlet::Collective collective;
  ringlet::DataType type;
  ringlet::Op op;
  int root;
  bool in_place;
  bool shared;
  bool lossy = false;  ///< Some contender has a codec, so the data must be numbers.
};

bool reduces(ringlet::Collective collective);
bool is_tagged(ringlet::Collective collective);

/// nccl-tests' conventions. A size is that of the larger buffer, rounded down to whole elements
/// and equal blocks, but here never to nothing. Bus bandwidth is size / time * bus_factor.
std::size_t fitted_size(const Case& what, std::size_t bytes, int ranks);
double bus_factor(ringlet::Collective collective, int ranks);

class Workload {
 public:
  /// `bytes` is a fitted size.
  Workload(const Case& what, std::size_t bytes, int rank, int ranks);

  /// One call, or a send and a receive. They point into this object.
  std::vector<ringlet::Call> calls() const;
  /// The elements of the whole, over all blocks.
  std::size_t count() const { return count_; }
  std::size_t buffer_bytes() const { return larger_.bytes().size() + smaller_.bytes().size(); }

  void write_input() const { own_input_.write(input_); }
  /// Also spoils the output, so that an earlier result cannot pass for the next.
  void reset() const;
  bool output_is_right() const;
  /// For floats that a codec has rounded.
  Deviation output_deviation() const;

 private:
  /// What a rank's input or output holds.
  enum class Extent { nothing, whole, own_block };
  struct Blocks {
    std::vector<std::size_t> counts;
    std::vector<std::size_t> offsets;
  };

  using Compare =
      std::function<void(const Pattern&, std::span<const std::byte>, std::size_t start)>;

  Pattern input_of(int rank) const;
  /// Calls `compare` on each part of the output, with what it should hold.
  void compare_output(const Compare& compare) const;
  Blocks blocks_of(int rank) const;
  Extent input_extent() const;
  Extent output_extent() const;
  std::size_t bytes_of(Extent extent) const;
  std::size_t bytes_in(std::size_t elements) const { return elements * size_of(what_.type); }
  int neighbour(int step) const { return (rank_ + ranks_ + step) % ranks_; }

  Case what_;
  int rank_;
  int ranks_;
  std::size_t count_;
  Blocks blocks_;
  std::vector<int> destinations_;
  Pattern own_input_;
  Pages larger_;
  Pages smaller_;  // Empty when in place.
  std::span<std::byte> input_;
  std::span<std::byte> output_;
};

}  // namespace perf
