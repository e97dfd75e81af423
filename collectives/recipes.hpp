// Turns calls into jobs: it checks them, has their algorithms picked, and binds their buffers.
#pragma once

#include "collectives/choice/tuner.hpp"
#include "collectives/job.hpp"
#include "collectives/members.hpp"

namespace ringlet {

class Recipes {
 public:
  Recipes(const Members& members, const Settings& settings, const Overrides& overrides,
          BufferPool& buffers);

  /// What is wrong with the call is thrown as an invalid_argument Error.
  void prepare(const Call& call, Job& job);
  void prepare(const Phase& phase, Recipe& recipe, Binding& binding);
  const Algorithm& algorithm_for(const Call& call);

 private:
  void choose(const Signature& signature, const Call& call, Job& job);
  Selector& selector_for(std::span<const int> ranks);

  const Members& members_;
  const Overrides& overrides_;
  const Surroundings surroundings_;
  Selector selector_;
  std::map<std::vector<int>, Selector> groups_;
  std::optional<Tuner> tuner_;
};

}  // namespace ringlet
