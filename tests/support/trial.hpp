// One rank's part in a collective: the buffers, the call, and what it must leave behind.
#pragma once

#include "tests/support/reference.hpp"

namespace ringlet::test {

inline constexpr Collective kCollectives[] = {
    Collective::barrier,        Collective::allreduce,        Collective::reduce,
    Collective::broadcast,      Collective::all_gather,       Collective::all_gather_v,
    Collective::reduce_scatter, Collective::reduce_scatter_v, Collective::all_to_all,
    Collective::all_to_all_v,   Collective::gather,           Collective::gather_v,
    Collective::scatter,        Collective::scatter_v,        Collective::permute};

bool has_root(Collective collective);

struct Case {
  Collective collective = Collective::allreduce;
  std::size_t count = 1000;  ///< Per block. The v-forms have blocks from none to this many.
  DataType type = DataType::f32;
  Op op = Op::sum;
  int root = 0;
  bool in_place = false;
  std::string_view algorithm = {};
  std::uint64_t seed = 0;  ///< Of the inputs, the v-forms' layouts and the permutation.
  std::size_t slack = 16;  ///< Elements from a buffer's end to an inaccessible page.
};

class Trial {
 public:
  Trial(const Communicator& communicator, const Case& what);
  Trial(Trial&&) = default;

  const Call& call() const { return call_; }
  /// Puts other inputs into the same buffers.
  void refill(std::uint64_t seed);
  /// The output is the reference's, and inputs, gaps and guards are untouched.
  AssertionResult is_right() const;
  AssertionResult guards_are_intact() const { return output_->guards_are_intact(); }

 private:
  static constexpr int kAllRanks = -2;

  /// A buffer of `size` elements with a block for each rank, or with this rank's alone.
  struct Side {
    std::size_t size = 0;
    std::size_t own = 0;  ///< The offset of this rank's block.
    std::vector<std::size_t> counts = {};
    std::vector<std::size_t> offsets = {};
  };
  /// output[to, to + count) comes from input[from, from + count) of a rank, kAllRanks or kNobody.
  struct Piece {
    std::size_t to;
    std::size_t count;
    int source;
    std::size_t from;
  };

  std::size_t count_between(int from, int to) const;
  Side blocks(const std::function<std::size_t(int)>& count_of, int owner) const;
  Side sent_by(int rank) const;
  void describe();
  void shuffle_destinations();
  void allocate();
  Layout layout_of(const Side& side) const;

  Case case_;
  int rank_;
  int size_;
  bool uneven_;
  Side in_;
  Side out_;
  std::vector<Piece> pieces_;
  std::vector<int> destinations_;
  std::shared_ptr<Buffer> input_;
  std::shared_ptr<Buffer> output_;  ///< The same buffer as input_ when in place.
  std::size_t input_offset_ = 0;
  std::size_t output_offset_ = 0;
  Call call_;
};

/// Runs the case as a blocking call.
AssertionResult runs_right(Communicator& communicator, const Case& what = {});
/// Runs every collective, on small and on large blocks.
AssertionResult works(Communicator& communicator);

}  // namespace ringlet::test
