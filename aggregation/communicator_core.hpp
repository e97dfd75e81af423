// What the aggregator and the local steps have in common on a communicator: it can be replaced, and
// the state is made of named arrays.
//
// Starting, joining and restoring all end in one meeting. The rank that has got furthest leads it,
// and those behind it get its shared arrays. Each step is voted on: a rank that went on alone would
// wait in its next round for ranks that wait for it in shrink.
#pragma once

#include "aggregation/core.hpp"

namespace ringlet::aggregation {

class CommunicatorCore : public Core {
 public:
  void join(Communicator& communicator) final;
  std::vector<Tensor> arrays() final;
  void restore(const std::function<std::span<const Tensor>()>& read) final;

 protected:
  /// How far a run has got. It is only compared, lexicographically.
  using Progress = std::array<std::uint64_t, 2>;
  struct Meeting {
    int leader;
    bool behind;       ///< This rank has just been given the shared arrays.
    bool new_members;  ///< Some rank is new, gone or renumbered.
  };

  using Core::Core;

  /// Throws now what the communicator would refuse in mid-round, such as a codec.
  virtual void check_calls(Communicator& communicator) = 0;
  /// The options that all ranks must share.
  virtual Terms terms() const = 0;
  virtual Progress progress() const = 0;
  /// Takes the state of a run that has not begun.
  virtual void reset() = 0;
  /// Waits until no part of the state is on the links. With `agreed`, a vote on it follows.
  virtual void settle(bool agreed) = 0;
  /// Ends the calls under way, before their communicator goes. It throws no Error.
  virtual void leave(bool failed) = 0;
  /// The state's arrays, after `settle`. A caller that writes to them must then hold a meeting.
  virtual std::vector<Tensor> list() = 0;
  /// Checks the contents of saved arrays whose names and shapes are right. Returns their progress.
  virtual Progress check(std::span<const Tensor> saved) const = 0;
  /// Collective: the method's own part of a meeting.
  virtual void resume(const Meeting& meeting) = 0;
  /// Called after a meeting.
  virtual void carry_on() {}

  /// Runs an operation in the default floating-point mode, and records its failure.
  void act(const std::function<void()>& operation);

  void count_round(Clock::time_point began);

  Communicator communicator_;

 private:
  Position position_now() const { return {communicator_.rank(), communicator_.size()}; }
  std::vector<Tensor> all_arrays();
  void expect_one_run(std::span<const Tensor> saved, Progress progress);
  void meet();
  Meeting convene();
  void catch_up(const Meeting& meeting);
  void give_up(const Error& error);
  void count_traffic();

  bool has_state_ = false;
  Position position_;  // Zeros while the members are changing.
  Traffic counted_;    // The communicator's traffic that the meter has counted already.
  std::optional<Error> failure_;
};

}  // namespace ringlet::aggregation
