// The state behind an ErrorFeedback, which calls under way share with it.
#pragma once

#include <ringlet/codec.hpp>

#include <mutex>

namespace ringlet {

class Residual {
 public:
  static const std::shared_ptr<Residual>& of(const ErrorFeedback& feedback);

  /// Reserves a length for as long as the result is held. Throws if the residual, or another claim,
  /// has another length. A prepared call holds its claim, so a refused or dropped call leaves no
  /// trace.
  std::shared_ptr<const std::size_t> claim(std::size_t count);
  /// Adds the residual to `values`, and returns as many zeros, to collect the next one in.
  std::vector<float> begin(std::span<float> values);
  /// Stores the next residual. An empty `state` leaves the codec's state as it is.
  void commit(std::vector<float> next, std::vector<float> state = {});
  /// For a call that has failed, perhaps before it began.
  void note_failure();

  // An aggregator sets these before the first call, if its codec is a TensorCodec.
  struct Tensor {
    std::vector<std::size_t> shape;
    std::size_t count;
    TensorCodec::Sizes sizes;
    std::uint64_t seed;
  };
  std::vector<Tensor> tensors;
  bool feeds_back = true;
  /// Those tensors' states, one after the other. They are committed and undone with the residual.
  std::vector<float> state();
  void set_state(std::vector<float> state);

 private:
  friend class ErrorFeedback;

  std::mutex mutex_;
  std::weak_ptr<const std::size_t> claim_;  ///< A failure, an undo or a new residual voids it.
  std::vector<float> values_;
  std::vector<float> before_;  ///< What undo goes back to. Otherwise, memory for the next call.
  std::vector<float> state_;
  std::vector<float> state_before_;
  bool can_undo_ = false;
};

}  // namespace ringlet
