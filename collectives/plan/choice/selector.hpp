// Picks each call's algorithm, and keeps the plans. The pick depends only on what all ranks share.
#pragma once

#include <unordered_map>

#include "collectives/call/arguments.hpp"
#include "collectives/plan/choice/cost_model.hpp"
#include "collectives/plan/choice/overrides.hpp"

namespace ringlet {

/// A plan, with all else that is needed to run the calls of one signature.
struct PreparedPlan {
  Signature signature;
  std::uint64_t digest = 0;
  const Algorithm* algorithm = nullptr;
  const Plan* plan = nullptr;  ///< It lasts as long as the selector.
  Reducer reducer;             ///< None for data movement.
  std::size_t tile_items = 0;
  int ranks = 1;                 ///< Those that make the call.
  const Codec* codec = nullptr;  ///< Null also if it has no link to compress.
  std::optional<Level> encodes_from;
  std::optional<Level> packs_from = {};  ///< Under the codec lossless.
};

class Selector {
 public:
  /// For a subset of a communicator, `ranks` lists the subset's ranks in the communicator. The
  /// plans then use those numbers.
  Selector(Topology topology, int rank, std::size_t longest_message, Overrides overrides,
           bool invariant_sums = false, std::vector<int> ranks = {})
      : topology_(std::move(topology)),
        rank_(rank),
        longest_message_(longest_message),
        overrides_(std::move(overrides)),
        invariant_sums_(invariant_sums),
        ranks_(std::move(ranks)) {}
  Selector(const Selector&) = delete;
  Selector& operator=(const Selector&) = delete;

  int rank() const { return rank_; }
  int size() const { return topology_.size(); }

  /// The result is valid until the next call.
  const PreparedPlan& prepare(const Signature& signature, const Call& call) {
    const PreparedPlan* last = last_[static_cast<std::size_t>(signature.collective)];
    return last != nullptr && last->signature == signature ? *last : look_up(signature, call);
  }
  /// The algorithms that the cost model may choose from, the cheapest first, or else the one that
  /// was asked for.
  std::vector<Price> candidates(const Signature& signature, const Call& call);

  bool is_overridden(const Signature& signature) const {
    return overridden(overrides_, signature.collective,
                      signature.count * size_of(signature.type)) != nullptr;
  }

 private:
  const PreparedPlan& look_up(const Signature& signature, const Call& call);
  const Plan& plan_for(const Algorithm& algorithm, const Signature& signature, const Call& call);

  const Topology topology_;
  int rank_;
  std::size_t longest_message_;
  Overrides overrides_;
  bool invariant_sums_;
  std::vector<int> ranks_;
  CostModel model_{topology_};
  std::unordered_map<std::uint64_t, PreparedPlan> prepared_;  // By digest.
  std::array<const PreparedPlan*, kCollectives> last_{};
  std::map<std::tuple<const Algorithm*, int, int, int>, Plan> plans_;
};

}  // namespace ringlet
