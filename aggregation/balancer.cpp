#include <ringlet/aggregation.hpp>

#include <cmath>

#include "aggregation/consensus.hpp"
#include "base/error.hpp"

namespace ringlet {
namespace {

/// The newest measurement's weight in a moving average.
constexpr double kSmoothing = 0.2;
constexpr std::size_t kLargestBatch = std::size_t{1} << 48;

}  // namespace

Balancer::Balancer(Communicator& communicator, std::size_t batch, Policy policy)
    : batch_(batch), policy_(policy), costs_(communicator.size()) {
  if (batch == 0 || batch > kLargestBatch || policy > Policy::adaptive)
    fail(ErrorCode::invalid_argument, "a balancer needs a policy and a batch of 1 to 2^48");
  communicator_ = communicator.duplicate();
  aggregation::expect_same(communicator_, "the balancer",
                           {{"the batch", fmt::to_string(batch)},
                            {"the policy", fmt::to_string(static_cast<int>(policy))}});
  divide();
}

void Balancer::update(double seconds) {
  if (!(seconds >= 0 && seconds < 1e9))
    fail(ErrorCode::invalid_argument, "the balancer cannot use a time of {} s", seconds);
  if (policy_ == Policy::fixed) return;
  const bool measured = share_.count > 0 && seconds >= 1e-9;
  const auto latest = aggregation::gather_all(
      communicator_, measured ? seconds / static_cast<double>(share_.count) : 0);
  for (std::size_t rank = 0; rank < costs_.size(); ++rank) {
    const bool smoothed = policy_ == Policy::adaptive && costs_[rank] > 0;
    if (latest[rank] > 0)
      costs_[rank] += (smoothed ? kSmoothing : 1) * (latest[rank] - costs_[rank]);
  }
  divide();
}

// Each rank is given one sample, or its speed would never be measured again. The rest is cut where
// the running sum of the speeds says, so that the shares add up whatever the rounding.
void Balancer::divide() {
  const std::size_t ranks = costs_.size();
  double known = 0;
  double known_cost = 0;
  for (const double cost : costs_) {
    known += cost > 0 ? 1 : 0;
    known_cost += cost;
  }
  const double usual = known > 0 ? known_cost / known : 1;
  std::vector<double> before(ranks + 1);
  for (std::size_t rank = 0; rank < ranks; ++rank)
    before[rank + 1] = before[rank] + 1 / (costs_[rank] > 0 ? costs_[rank] : usual);

  const auto rest = static_cast<double>(batch_ - std::min(batch_, ranks));
  const auto start = [&](std::size_t rank) {
    return std::min(rank, batch_) + std::llround(rest * (before[rank] / before.back()));
  };
  const auto rank = static_cast<std::size_t>(communicator_.rank());
  share_ = {start(rank), start(rank + 1) - start(rank)};
}

}  // namespace ringlet
