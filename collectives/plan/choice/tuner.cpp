#include "collectives/plan/choice/tuner.hpp"

#include <chrono>

#include "base/log.hpp"

namespace ringlet {
namespace {

constexpr std::size_t kMostContenders = 5;
constexpr std::size_t kTurns = 5;  // For each contender. Its first turn also makes connections.
constexpr int kLongestOdds = 4;    // A contender's price is at most this many times the cheapest.

/// One call stands for its kind, so the contenders do not depend on which a rank prepares first.
Signature kind_of(const Signature& signature) {
  return {.collective = signature.collective,
          .type = signature.type,
          .op = signature.op,
          .count = std::bit_floor(signature.count)};
}

}  // namespace

Tuner::Contest::Contest(std::vector<Price> prices, bool logs) : logs_(logs) {
  // Algorithms with equal prices are usually the same plan under several names.
  prices.erase(std::unique(prices.begin(), prices.end(),
                           [](const Price& a, const Price& b) { return a.total == b.total; }),
               prices.end());
  for (const Price& price : prices) {
    if (algorithms_.size() < kMostContenders && price.total <= kLongestOdds * prices[0].total)
      algorithms_.push_back(price.algorithm);
  }
  if (algorithms_.size() == 1) winner_ = algorithms_[0];
}

Sequence Tuner::Contest::run(Call call) {
  call.algorithm =
      (winner_ != nullptr ? winner() : algorithms_[seconds_.size() % algorithms_.size()])->name;
  call.codec = {};  // The call has no codec, and the text that said so may have been freed.
  const auto start = std::chrono::steady_clock::now();
  co_yield Phase{call};
  if (winner_ != nullptr) co_return;
  seconds_.push_back(
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  if (seconds_.size() < kTurns * algorithms_.size()) co_return;

  // Where all ranks wait for all, take the least time: that of the rank that came last, which
  // includes no wait for latecomers.
  const Op op = shape_of(call.collective).rooted == Shape::no_root ? Op::min : Op::max;
  co_yield Phase{allreduce(seconds_.data(), seconds_.data(), seconds_.size(), DataType::f64, op)};
  decide(call);
}

void Tuner::Contest::decide(const Call& call) {
  std::vector<double> medians(algorithms_.size());
  std::string report;
  for (std::size_t i = 0; i < algorithms_.size(); ++i) {
    std::array<double, kTurns> turns{};
    for (std::size_t turn = 0; turn < kTurns; ++turn)
      turns[turn] = seconds_[turn * algorithms_.size() + i];
    std::ranges::sort(turns);
    medians[i] = turns[(kTurns - 1) / 2];
    report += fmt::format(", {} {:.1f} us", algorithms_[i]->name, medians[i] * 1e6);
  }
  winner_ = algorithms_[std::ranges::min_element(medians) - medians.begin()];
  log(logs_ ? LogLevel::info : LogLevel::debug, "{} of {} x {} goes on with {}; measured{}",
      name_of(call.collective), call.count, name_of(call.type), winner()->name, report.substr(1));
}

Tuner::Contest* Tuner::contest_for(const Signature& signature, const Call& call,
                                   Selector& selector) {
  const Collective collective = signature.collective;
  if (signature.algorithm > 0 || signature.codec != 0 || shape_of(collective).listed ||
      algorithms_for(collective).size() < 2 || selector.is_overridden(signature))
    return nullptr;

  const Signature kind = kind_of(signature);
  auto contest = contests_.find(kind.digest());
  if (contest == contests_.end()) {
    contest =
        contests_.try_emplace(kind.digest(), selector.candidates(kind, call), selector.rank() == 0)
            .first;
  }
  return &contest->second;
}

}  // namespace ringlet
