// The state behind an ErrorFeedback, which calls under way share with it.
#pragma once

#include <ringlet/codec.hpp>

#include <mutex>

namespace ringlet {

class Residual {
 public:
  static const std::shared_ptr<Residual>& of(const ErrorFeedback& feedback);

  /// Throws if the residual, or a claim that is still held, has another length. A prepared call
  /// holds the result, so that one which is refused or dropped leaves no trace.
  std::shared_ptr<const std::size_t> claim(std::size_t count);
  /// Adds the residual to `values`, and returns as many zeros, to collect the next one in.
  std::vector<float> begin(std::span<float> values);
  void commit(std::vector<float> next);
  /// For a call that has failed, perhaps before it began.
  void note_failure();

 private:
  friend class ErrorFeedback;

  std::mutex mutex_;
  std::weak_ptr<const std::size_t> claim_;  ///< A failure, an undo or a new residual voids it.
  std::vector<float> values_;
  std::vector<float> before_;  ///< What undo goes back to. Otherwise, memory for the next call.
  bool can_undo_ = false;
};

}  // namespace ringlet
