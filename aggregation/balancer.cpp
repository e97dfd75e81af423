#include <ringlet/aggregation.hpp>

#include <cmath>

#include "aggregation/consensus.hpp"
#include "base/error.hpp"
#include "collectives/api/failure_scope.hpp"

namespace ringlet {
namespace {

/// The newest measurement's weight in a moving average.
constexpr double kSmoothing = 0.2;
constexpr std::size_t kLargestBatch = std::size_t{1} << 48;

}  // namespace

struct [[gnu::visibility("hidden")]] Balancer::State {
  void update(double seconds);
  void divide();

  Communicator communicator;
  std::size_t batch;
  Policy policy;
  std::vector<double> costs;  ///< Each rank's seconds a sample, or zero before it is known.
  Share share = {};
};

void Balancer::State::update(double seconds) {
  if (!(seconds >= 0 && seconds < 1e9))
    fail(ErrorCode::invalid_argument, "the balancer cannot use a time of {} s", seconds);
  if (policy == Policy::fixed) return;
  const bool measured = share.count > 0 && seconds >= 1e-9;
  const auto latest = aggregation::gather_all(
      communicator, measured ? seconds / static_cast<double>(share.count) : 0);
  for (std::size_t rank = 0; rank < costs.size(); ++rank) {
    const bool smoothed = policy == Policy::adaptive && costs[rank] > 0;
    if (latest[rank] > 0) costs[rank] += (smoothed ? kSmoothing : 1) * (latest[rank] - costs[rank]);
  }
  divide();
}

// Each rank is given one sample, or its speed would never be measured again. The rest is cut where
// the running sum of the speeds says, so that the shares add up whatever the rounding.
void Balancer::State::divide() {
  const std::size_t ranks = costs.size();
  double known = 0;
  double known_cost = 0;
  for (const double cost : costs) {
    known += cost > 0 ? 1 : 0;
    known_cost += cost;
  }
  const double usual = known > 0 ? known_cost / known : 1;
  std::vector<double> before(ranks + 1);
  for (std::size_t rank = 0; rank < ranks; ++rank)
    before[rank + 1] = before[rank] + 1 / (costs[rank] > 0 ? costs[rank] : usual);

  const auto rest = static_cast<double>(batch - std::min(batch, ranks));
  const auto start = [&](std::size_t rank) {
    return std::min(rank, batch) + std::llround(rest * (before[rank] / before.back()));
  };
  const auto rank = static_cast<std::size_t>(communicator.rank());
  share = {start(rank), start(rank + 1) - start(rank)};
}

Balancer::Balancer(Communicator& communicator, std::size_t batch, Policy policy) {
  if (batch == 0 || batch > kLargestBatch || policy > Policy::adaptive)
    fail(ErrorCode::invalid_argument, "a balancer needs a policy and a batch of 1 to 2^48");
  state_ = std::make_unique<State>(State{FailureScope::tie(communicator.duplicate(), communicator),
                                         batch, policy, std::vector<double>(communicator.size())});
  aggregation::expect_same(state_->communicator, "the balancer",
                           {{"the batch", fmt::to_string(batch)},
                            {"the policy", fmt::to_string(static_cast<int>(policy))}});
  state_->divide();
}

Balancer::Balancer(Balancer&& other) noexcept = default;
Balancer& Balancer::operator=(Balancer&& other) noexcept = default;
Balancer::~Balancer() = default;

Balancer::Share Balancer::share() const { return state_->share; }
void Balancer::update(double seconds) { state_->update(seconds); }

}  // namespace ringlet
