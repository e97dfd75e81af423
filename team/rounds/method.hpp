// A synchroniser as the team thread sees it: a replica of the shared state, and the calls that
// advance it. The team thread keeps the replica up to date whatever the program is doing.
//
// A *column* is the communicator of process i of each member. A *turn* is a round, or in streaming
// one fragment's part of it.
#pragma once

#include <mutex>

#include "aggregation/consensus.hpp"
#include "aggregation/local/outer.hpp"
#include "team/rounds/bytes.hpp"

namespace ringlet::team {

using aggregation::Work;

/// The registered state of one process at one moment.
struct Capture {
  Bytes bytes;
  std::uint64_t turn = 0;
};

/// A state from which the team might start.
struct Offer {
  std::uint64_t turn = 0;
  std::uint64_t digest = 0;                 ///< Of the arrays that all members share.
  std::vector<Tensor> arrays = {};          ///< Checked already.
  std::shared_ptr<const void> memory = {};  ///< Keeps the arrays' memory alive.
  std::shared_ptr<const Capture> registered = {};
};

/// For the team thread, which holds `mutex` except in `exchange` and `recount`. Between a wish and
/// its answer, it also owns what the method shares with the program.
class Method {
 public:
  struct Traits {
    bool operator==(const Traits&) const = default;
    /// The model is the program's, so a program that has missed rounds gets their results in turn.
    bool replays = false;
    /// Part of the state is a mean over the members.
    bool keeps_mean = false;
  };
  /// This many results are kept for a program that is behind.
  static constexpr std::uint64_t kBacklog = 2;

  virtual ~Method() = default;
  virtual Traits traits() const = 0;

  /// Rounds that are over. In streaming, each fragment is one.
  virtual std::uint64_t turn() const = 0;
  virtual std::uint64_t parts_left() const { return 1; }
  /// The oldest turn from which a program can catch up without copying another's registered state.
  virtual std::uint64_t oldest_turn() const { return 0; }

  /// A newcomer gets the replica in pieces, between rounds. From the first piece on it goes through
  /// the rounds, which keep the pieces that it has up to date.
  virtual std::size_t pieces() const = 0;
  virtual std::size_t piece_bytes(std::size_t piece) const = 0;
  virtual void read_piece(std::size_t piece, char* bytes) const = 0;
  virtual void write_piece(std::size_t piece, const char* bytes) = 0;
  virtual void install(std::span<const Tensor> arrays) = 0;

  /// Collective, on the column. Sums the next part, and returns the change that applies it. `works`
  /// is by rank.
  virtual std::function<void()> exchange(Communicator& column, std::span<const Work> works) = 0;
  /// Ends the calls that `exchange` has started ahead. The column has failed.
  virtual void abandon() {}
  /// The last change that `exchange` returned will not be applied.
  virtual void drop_change() {}
  /// Collective. Computes the mean afresh, over the `holders` that have a share of their own, such
  /// as SCAFFOLD's c_i. Losing a member thus costs one more allreduce of the model's size.
  virtual void recount(Communicator& /*column*/, bool /*holds*/, int /*holders*/) {}
  /// Gives this member a share that leaves the mean as it is.
  virtual void enrol() {}

  /// Readies the whole state for the program, or just the last round's result. Returns the turn at
  /// which the program then is.
  virtual std::uint64_t hand_over(std::optional<std::uint64_t> programs_turn, bool is_in_step,
                                  bool is_whole) = 0;

  /// The program holds it to read the replica.
  std::mutex mutex;
};

}  // namespace ringlet::team
