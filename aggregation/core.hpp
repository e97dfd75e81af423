// The implementation behind a Synchroniser's handle, on a communicator or on a team.
#pragma once

#include "aggregation/codec_choice.hpp"
#include "aggregation/consensus.hpp"
#include "aggregation/meter.hpp"
#include "aggregation/tensor.hpp"
#include "base/error.hpp"

namespace ringlet::aggregation {

// Names in the state.
inline const std::string kShared = "shared/";
inline const std::string kParameters = "own/parameters/";
inline const std::string kResidual = "own/residual/";
/// All ranks hold the same, but a meeting takes the leader's without comparing.
inline const std::string kCodecState = "own/codec/";
inline const std::string kSharedCounters = "shared/counters";
inline const std::string kOwnCounters = "own/counters";
inline const std::string kPosition = "own/seat";
/// In a team's checkpoint: the state that the program has registered.
inline const std::string kRegistered = "registered";

/// The rank, and the number of ranks, at which a rank's own arrays were made. Zeros mean unknown.
struct Position {
  int rank = 0;
  int size = 0;
  bool operator==(const Position&) const = default;
};

class Core {
 public:
  Core(const Core&) = delete;
  Core& operator=(const Core&) = delete;
  virtual ~Core() = default;

  virtual void join(Communicator& communicator) = 0;
  virtual std::vector<Tensor> arrays() = 0;
  /// `read` gives the saved arrays. It may throw an invalid_argument, as the checks on them do.
  virtual void restore(const std::function<std::span<const Tensor>()>& read) = 0;

  const Meter& meter() const { return meter_; }
  const CodecChoice& choice() const { return *choice_; }
  const std::vector<Tensor>& tensors() const { return tensors_; }
  std::size_t index_of(std::string_view name) const;
  /// Refuses a tensor that cannot be a gradient or a parameter.
  void check_tensor(const Tensor& tensor) const;
  /// Refuses a new view of the tensor at `index`, unless it has the same type and shape.
  void check_place(std::size_t index, const Tensor& place) const;
  template <class... Args>
  [[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) const {
    fail(ErrorCode::invalid_argument, "\"{}\": {}", name_,
         fmt::format(format, std::forward<Args>(args)...));
  }

 protected:
  /// A call carries up to `call_bytes`.
  Core(std::string name, std::span<const Tensor> tensors, const std::string& codec,
       std::size_t call_bytes);

  /// Adds each tensor's form and codec.
  Terms with_tensors(Terms terms) const;

  std::vector<Tensor> tensors_;  ///< Sorted by name. Each has its codec, which is empty for none.
  Meter meter_;
  const std::string name_;
  std::shared_ptr<CodecChoice> choice_;
};

/// For each of our arrays, the saved one of its name. It refuses a state that has other arrays.
std::vector<const Tensor*> pair_up(std::span<const Tensor> ours, std::span<const Tensor> saved);

/// The further calls of a Core that implements an Aggregator.
class AggregatorCalls {
 public:
  virtual ~AggregatorCalls() = default;
  virtual void set_weight(double weight) = 0;
  /// `place` may be null.
  virtual void submit(std::string_view name, const Tensor* place) = 0;
  virtual int wait() = 0;
  virtual void wait(std::string_view name) = 0;
  virtual int drain() = 0;
  virtual void undo() = 0;
  virtual void rebuild() = 0;
  virtual std::vector<Bucket> buckets() const = 0;
  virtual int staleness() const = 0;
  virtual std::uint64_t rounds() const = 0;
};

/// The further calls of a Core that implements LocalSteps.
class LocalCalls {
 public:
  virtual ~LocalCalls() = default;
  virtual void correct(std::span<const Tensor> gradients) = 0;
  virtual void set_control(std::span<const Tensor> gradients) = 0;
  virtual bool step(double rate, std::optional<double> weight) = 0;
  virtual void synchronise() = 0;
  virtual bool takes_part() const = 0;
  virtual std::uint64_t rounds() const = 0;
  virtual bool finished() const = 0;
};

}  // namespace ringlet::aggregation
