// How we time a collective. It depends on no communication library.
//
// A machine's speed drifts for seconds on end, so contenders take turns for several rounds. A
// sample lasts as long as its slowest rank, a round counts as its median sample, and each
// contender keeps its best round.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <functional>
#include <limits>
#include <span>
#include <vector>

namespace perf {

/// Makes a call `times` times.
using Repeat = std::function<void(std::size_t times)>;

/// The loop is compiled around the call, so a whole batch costs one indirect call.
template <class Call>
Repeat repeating(Call call) {
  return [call](std::size_t times) mutable {
    for (std::size_t i = 0; i < times; ++i) call();
  };
}

struct Contender {
  Repeat repeat;
  /// Replaces each value with its maximum over the ranks. It also serves as the barrier.
  std::function<void(std::span<double>)> keep_largest;
};

struct Method {
  int rounds = 5;
  double turn_seconds = 0.02;  ///< Each contender's share of a round.
};

/// From this size on, each call is timed alone, on input that was just written as training would.
/// Smaller calls are too short for the clock, and are timed in batches.
constexpr std::size_t kLargeBytes = 16 << 10;

class Race {
 public:
  Race(Method method, std::size_t bytes, std::function<void()> rewrite_input)
      : method_(method), large_(bytes >= kLargeBytes), rewrite_input_(std::move(rewrite_input)) {}

  /// Each contender's seconds per call. All ranks call this, and get the same answer.
  std::vector<double> run(std::span<const Contender> contenders) const {
    std::vector<Pace> paces;
    for (const Contender& contender : contenders) paces.push_back(find_pace(contender));
    std::vector<double> best(contenders.size(), std::numeric_limits<double>::infinity());
    for (int round = 0; round < method_.rounds; ++round) {
      for (std::size_t i = 0; i < contenders.size(); ++i) {
        best[i] = std::min(best[i], take_turn(contenders[i], paces[i]));
      }
    }
    return best;
  }

 private:
  struct Pace {
    std::size_t batch;    // Calls in a sample.
    std::size_t samples;  // In a turn.
  };
  static constexpr double kBatchSeconds = 200e-6;
  // A cold start must not leave a batch so short that it mostly times the barrier's skew.
  static constexpr std::size_t kShortestBatch = 16;

  template <class Work>
  static double seconds_of(const Work& work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  double sample(const Contender& contender, std::size_t batch) const {
    rewrite_input_();
    // A rank may fall asleep in the first barrier. After the second, all are awake.
    std::array<double, 1> nothing{};
    contender.keep_largest(nothing);
    contender.keep_largest(nothing);
    return seconds_of([&] { contender.repeat(batch); });
  }

  // Also warms up. The pace depends only on numbers that all ranks share, so they make the same
  // calls.
  Pace find_pace(const Contender& contender) const {
    for (std::size_t batch = large_ ? 1 : kShortestBatch;; batch *= 4) {
      // The better of two tries, since one hiccup would leave the batch too short.
      double timed = std::numeric_limits<double>::infinity();
      double whole = timed;
      for (int attempt = 0; attempt < 2; ++attempt) {
        std::array<double, 2> seconds{};
        seconds[1] = seconds_of([&] { seconds[0] = sample(contender, batch); });
        contender.keep_largest(seconds);
        timed = std::min(timed, seconds[0]);
        whole = std::min(whole, seconds[1]);
      }
      if (large_ || timed >= kBatchSeconds) {
        const double samples = std::clamp(std::ceil(method_.turn_seconds / whole), 3.0, 1e5);
        return {batch, static_cast<std::size_t>(samples)};
      }
    }
  }

  double take_turn(const Contender& contender, Pace pace) const {
    std::vector<double> samples(pace.samples);
    for (double& seconds : samples) seconds = sample(contender, pace.batch);
    contender.keep_largest(samples);
    std::ranges::sort(samples);
    return samples[samples.size() / 2] / static_cast<double>(pace.batch);
  }

  Method method_;
  bool large_;
  std::function<void()> rewrite_input_;
};

inline double geometric_mean(std::span<const double> values) {
  double logs = 0;
  for (const double value : values) logs += std::log(value);
  return std::exp(logs / static_cast<double>(values.size()));
}

}  // namespace perf
