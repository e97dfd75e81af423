// Turns calls into jobs: it checks them, has their algorithms picked, and binds their buffers.
#pragma once

#include "collectives/call/job.hpp"
#include "collectives/group/members.hpp"
#include "collectives/plan/choice/tuner.hpp"

namespace ringlet {

class Preparer {
 public:
  Preparer(const Members& members, const Settings& settings, const Overrides& overrides,
           BufferPool& buffers);

  /// What is wrong with the call is thrown as an invalid_argument Error.
  void prepare(const Call& call, Job& job);
  void prepare(const Phase& phase, PreparedPlan& prepared, Binding& binding);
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
