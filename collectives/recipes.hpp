// Turns calls into jobs: it checks them, has their algorithms picked, and keeps the plans.
#pragma once

#include "collectives/job.hpp"
#include "collectives/members.hpp"

namespace ringlet {

class Recipes {
 public:
  Recipes(const Members& members, const Settings& settings, const Overrides& overrides,
          BufferPool& buffers);

  /// What is wrong with the call is thrown as an invalid_argument Error.
  void prepare(const Call& call, Job& job);
  const Algorithm& algorithm_for(const Call& call);

 private:
  const Members& members_;
  Selector selector_;
};

}  // namespace ringlet
