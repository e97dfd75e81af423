// Answers a yes-or-no question about the machine by timed trials. The trials never stop, because in
// a virtual machine the answer changes from second to second.
#pragma once

#include <algorithm>
#include <cstddef>

namespace ringlet {

/// For one thread.
class RunningTrial {
 public:
  bool answer() const { return score_ > 0; }
  /// Counts a copy. True about once in 2 MB, so that trials cost under a hundredth of the time.
  bool is_due(std::size_t bytes) {
    constexpr std::size_t kPeriod = 2'000'003, kLeast = 8192;
    since_ += std::max(bytes, kLeast);
    if (since_ < kPeriod) return false;
    since_ %= kPeriod;
    return true;
  }
  /// A settled answer outlasts one result against it, which may come from an interruption.
  void note(bool result) { score_ = std::clamp(score_ + (result ? 1 : -1), -1, 2); }

 private:
  std::size_t since_ = 0;
  int score_ = 0;
};

}  // namespace ringlet
