// One rank's part in one move.
#pragma once

#include "sharding/pieces.hpp"
#include "sharding/strided_copy.hpp"

namespace ringlet::sharding {

struct Deallocate {
  void operator()(std::byte* buffer) const { deallocate(buffer); }
};
/// Memory from ringlet::allocate, which neighbours can read in place.
using Scratch = std::unique_ptr<std::byte, Deallocate>;
Scratch make_scratch(std::size_t bytes);

/// A move runs in rounds. Each packs a chunk for every peer, makes one call, and unpacks. So the
/// scratch is small and stays in the cache, and packing takes the place of the call's own copy.
class MoveRunner {
 public:
  /// All of `world`'s ranks must call this. The runner keeps a reference to `world`, which must not
  /// be moved, and which fails if the move fails.
  MoveRunner(Communicator& world, std::span<const Place> places, const Sharding& from,
             const Move& move, const TensorShape& shape, DataType type);

  void run(const std::byte* input, std::byte* output);

 private:
  /// The pieces that leave, or those that arrive.
  struct Side {
    std::vector<int> peers;
    std::vector<StridedCopy> pieces;
    /// Null if every piece is contiguous, so that the call can use the pieces in place.
    Scratch scratch;
    // The current round's counts and offsets, in elements.
    std::vector<std::size_t> counts;
    std::vector<std::size_t> offsets;
  };

  void add_piece(Side& side, int peer, const Box& piece);
  void plan_collective(const Sharding& from, const Move& move, const TensorShape& shape);
  void plan_exchange(std::span<const Place> places, const Shards& from, const Shards& to);
  Interval chunk_of(const StridedCopy& piece, std::size_t round) const;
  void lay_out(Side& side, std::size_t round) const;
  void copy_chunks(const Side& side, std::size_t round, const std::byte* input,
                   std::byte* output) const;
  void communicate(const std::byte* input, std::byte* output);

  Move::Kind kind_;
  DataType type_;
  int device_;
  Box before_;
  Box after_;
  Communicator& world_;
  Communicator group_;
  Side sent_;
  Side received_;
  StridedCopy kept_;
  std::size_t zeroed_bytes_ = 0;  ///< Output to clear: a new term of a partial sum is zero.
  std::size_t chunk_bytes_;
  /// The longest piece in bytes. All ranks of a collective have the same value.
  std::size_t longest_ = 0;
};

}  // namespace ringlet::sharding
