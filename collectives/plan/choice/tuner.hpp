// RINGLET_TUNE: the likeliest algorithms take turns on the first calls of each kind. The last of
// those calls ends with an allreduce of the times, so all ranks then switch to the same one.
#pragma once

#include <atomic>

#include "collectives/call/sequence.hpp"
#include "collectives/plan/choice/selector.hpp"

namespace ringlet {

class Tuner {
 public:
  /// Calls are of one kind if they agree in collective, type, operator and the power of two of
  /// their size.
  class Contest {
   public:
    Contest(std::vector<Price> prices, bool logs);
    /// Null while the algorithms still take turns.
    const Algorithm* winner() const { return winner_; }
    /// Turns are counted as calls run, since ranks may prepare them at different times.
    Sequence run(Call call);

   private:
    void decide(const Call& call);

    std::vector<const Algorithm*> algorithms_;
    std::vector<double> seconds_;                     // Of each turn so far.
    std::atomic<const Algorithm*> winner_ = nullptr;  // Written by a call, which has no lock.
    bool logs_;
  };

  /// Null for a call that has no choice, or whose counts or codec the ranks need not share.
  Contest* contest_for(const Signature& signature, const Call& call, Selector& selector);

 private:
  std::map<std::uint64_t, Contest> contests_;
};

}  // namespace ringlet
