// Prices plans by latency and bandwidth. It is integer arithmetic on what all ranks share, so all
// ranks reach the same prices.
#pragma once

#include "collectives/catalog.hpp"

namespace ringlet {

/// What an algorithm asks of the machine for one tile of each block, read from its plans.
class Load {
 public:
  Load(const Algorithm& algorithm, const Topology& topology);

  /// Picoseconds, for a whole buffer of `bytes` or else blocks of that size. Partial sums are
  /// `widening` times as large as inputs.
  std::uint64_t price(std::uint64_t bytes, std::uint64_t widening) const;

 private:
  /// Counts of passes over a block, and of messages.
  struct Work {
    std::uint64_t private_passes = 0;
    std::uint64_t shared_passes = 0;
    std::uint64_t shared_messages = 0;
    std::uint64_t sent = 0;  // These three are over the network.
    std::uint64_t partials_sent = 0;
    std::uint64_t received = 0;
  };
  struct Sample {
    Work work;
    std::uint64_t ranks;  ///< How many of its host's ranks it stands for.
  };
  static Work work_of(const Plan& plan, const Task& task);

  std::vector<std::vector<Sample>> hosts_;
  std::array<std::uint64_t, 2> rounds_{};
  std::uint64_t pieces_ = 1;
  std::uint64_t crowding_;
};

}  // namespace ringlet
