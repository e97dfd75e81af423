// Picks each call's algorithm, and keeps the plans. The pick depends only on what all ranks share.
#pragma once

#include <map>

#include "collectives/arguments.hpp"
#include "collectives/cost_model.hpp"
#include "kernels/reduce.hpp"

namespace ringlet {

/// How to run the calls of one signature.
struct Recipe {
  Signature signature;
  std::uint64_t digest = 0;
  const Algorithm* algorithm = nullptr;
  const Plan* plan = nullptr;  ///< It lasts as long as the selector.
  Reducer reducer;             ///< None for data movement.
  std::size_t tile = 0;        ///< The most bytes in one message.
};

/// RINGLET_ALGORITHM, for each collective. Null leaves the choice to the cost model.
using Overrides = std::array<const Algorithm*, kCollectives>;
Overrides parse_overrides(std::string_view text);

class Selector {
 public:
  Selector(const Topology& topology, int rank, std::size_t largest_tile, const Overrides& overrides)
      : topology_(topology), rank_(rank), largest_tile_(largest_tile), overrides_(overrides) {}

  /// The result is valid until the next call.
  const Recipe& recipe(const Signature& signature, const Call& call) {
    Recipe& last = last_[static_cast<std::size_t>(signature.collective)];
    if (last.plan == nullptr || last.signature != signature) last = make_recipe(signature, call);
    return last;
  }

 private:
  Recipe make_recipe(const Signature& signature, const Call& call);
  const Algorithm& choose(const Signature& signature, std::size_t widening);

  const Topology& topology_;
  int rank_;
  std::size_t largest_tile_;
  Overrides overrides_;
  std::array<Recipe, kCollectives> last_;
  std::array<std::vector<Load>, kCollectives> loads_;
  std::map<std::tuple<const Algorithm*, int, int, int>, Plan> plans_;
};

}  // namespace ringlet
