// What the aggregator and the local steps have in common: tensors that all ranks share, a
// communicator that can be replaced, and a state made of named arrays.
//
// Starting, joining and restoring all end in one meeting. The rank that has got furthest leads it,
// and those behind it get its shared arrays. Each step is voted on: a rank that went on alone would
// wait in its next round for ranks that wait for it in shrink.
#pragma once

#include "aggregation/consensus.hpp"
#include "aggregation/meter.hpp"
#include "aggregation/tensor.hpp"
#include "base/error.hpp"

namespace ringlet::aggregation {

inline const std::string kShared = "shared/";
inline const std::string kResidual = "own/residual/";
inline const std::string kSharedCounters = "shared/counters";
inline const std::string kOwnCounters = "own/counters";

class Core {
 public:
  Core(const Core&) = delete;
  Core& operator=(const Core&) = delete;
  virtual ~Core() = default;

  const Meter& meter() const { return meter_; }
  void join(Communicator& communicator);
  std::vector<Tensor> arrays();
  /// `read` may throw an invalid_argument, as the checks of what it gives do.
  void restore(const std::function<std::span<const Tensor>()>& read);

 protected:
  /// Only compared, first entry first.
  using Progress = std::array<std::uint64_t, 2>;
  struct Meeting {
    int leader;
    bool behind;       ///< This rank has just been given the shared arrays.
    bool new_members;  ///< Some rank is new, gone or renumbered.
  };

  Core(std::string name, std::span<const Tensor> tensors, const std::string& codec);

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
  /// The state, once it has settled. The caller may write to it, and then holds a meeting.
  virtual std::vector<Tensor> list() = 0;
  /// Refuses saved arrays, of the right names and forms, whose contents cannot be. Returns their
  /// progress.
  virtual Progress check(std::span<const Tensor> saved) const = 0;
  /// Collective: the method's own part of a meeting.
  virtual void resume(const Meeting& meeting) = 0;
  /// Follows a meeting.
  virtual void carry_on() {}

  /// Runs an operation in the default floating-point mode, and records its failure.
  void act(const std::function<void()>& operation);

  template <class... Args>
  [[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) const {
    fail(ErrorCode::invalid_argument, "\"{}\": {}", name_,
         fmt::format(format, std::forward<Args>(args)...));
  }
  void count_round(Clock::time_point began);
  std::size_t index_of(std::string_view name) const;
  /// Refuses a tensor that cannot be a gradient or a parameter.
  void check_tensor(const Tensor& tensor) const;

  std::vector<Tensor> tensors_;  ///< Sorted by name. Each has its codec, which is empty for none.
  Communicator communicator_;
  Meter meter_;

 private:
  /// Where the own arrays were made. Zeros while the members are changing.
  struct Position {
    int rank = 0;
    int size = 0;
    bool operator==(const Position&) const = default;
  };

  Position position_now() const { return {communicator_.rank(), communicator_.size()}; }
  std::vector<Tensor> all_arrays();
  void expect_one_run(std::span<const Tensor> saved, Progress progress);
  void meet();
  Meeting convene();
  void catch_up(const Meeting& meeting);
  void give_up(const Error& error);
  void count_traffic();

  std::string name_;
  bool has_state_ = false;
  Position position_;
  Traffic counted_;  // Of the communicator's, what the meter has.
  std::optional<Error> failure_;
};

}  // namespace ringlet::aggregation
