// What an algorithm asks of the machine, read from its plans, and what that costs.
#pragma once

#include "collectives/plan/catalog.hpp"

namespace ringlet {

/// Wide enough for any size times any price.
using Picoseconds = unsigned __int128;

/// The time of two overlapping activities: the longer, plus `spill` thousandths of the shorter.
inline Picoseconds overlapping(Picoseconds a, Picoseconds b, std::uint64_t spill) {
  return std::max(a, b) + std::min(a, b) * spill / 1000;
}

inline Picoseconds beyond(Picoseconds amount, Picoseconds free) {
  return amount - std::min(amount, free);
}

/// The sizes that a plan is priced for, and what a codec makes of them.
struct PricedSize {
  std::uint64_t bytes = 0;     ///< Of a whole buffer, or else of a block.
  std::uint64_t tile = 0;      ///< The most bytes in a message.
  std::uint64_t widening = 1;  ///< A partial's size over an input's.
  // Under a codec, for each KiB of input: the bytes of its encoding, and picoseconds.
  std::uint64_t encoded = 1024;
  std::uint64_t encode = 0;
  std::uint64_t decode = 0;
};

/// Three times bound a call. They overlap, so the total is the longest plus a fitted part of the
/// others.
struct Cost {
  Picoseconds total = 0;
  Picoseconds path = 0;  ///< The chain of messages that a tile waits for.
  Picoseconds cpu = 0;   ///< The busiest CPU, with ranks that share one added up.
  Picoseconds wire = 0;  ///< The busiest link.
};

class Load {
 public:
  Load(const Algorithm& algorithm, const Topology& topology,
       std::optional<Level> encodes_from = {});

  Cost price(const PricedSize& priced, const Profile& profile) const;
  /// A plan with more blocks than ranks takes smaller tiles, or its pipeline would be slow to fill.
  std::uint64_t tile_for(const PricedSize& priced) const;
  /// The most encodings that lie between an input and an output.
  int encodings() const { return encodings_; }
  int widest_bundle() const { return widest_bundle_; }

 private:
  /// Counts blocks.
  struct Volume {
    std::uint64_t plain = 0;
    std::uint64_t partial = 0;
    std::uint64_t encoded = 0;
    bool operator==(const Volume&) const = default;
  };
  using Kind = std::uint64_t Volume::*;
  struct Traffic {
    std::uint64_t messages = 0;
    Volume touched;  ///< By the CPU.
    Volume out;
    Volume in;
    bool operator==(const Traffic&) const = default;
  };
  /// What a rank does in one pass.
  struct Work {
    std::uint64_t steps = 0;
    /// Turns from sending to receiving, at which a crowded rank gives up its CPU.
    std::uint64_t waits = 0;
    std::uint64_t copies = 0;
    std::uint64_t sums = 0;
    std::uint64_t encodes = 0;
    std::uint64_t decodes = 0;
    ByLevel<Traffic> traffic;
    /// Blocks times hops, along each of the grid's axes in each direction.
    std::array<Volume, std::size_t{2} * kAxes> hops{};
    bool operator==(const Work&) const = default;
  };
  /// A sampled rank or host, which stands for `count` like it.
  struct RankSample {
    Work work;
    std::uint64_t count;
  };
  struct HostSample {
    int first_rank;
    std::uint64_t count;
    std::vector<RankSample> ranks = {};
  };
  struct Sizes;

  Work work_of(const Plan& plan, int rank) const;
  void count_sends(const Step& step, int rank, bool begins_message, Work& work) const;
  void note_shape(const Plan& plan, int rank);
  Picoseconds waiting(Picoseconds wait, const Profile& profile) const;
  Picoseconds path_time(const Sizes& sizes, const Profile& profile) const;
  Picoseconds cpu_time(const Work& work, const Sizes& sizes, const Profile& profile) const;
  Picoseconds wire_time(const HostSample& host, const Sizes& sizes, const Profile& profile) const;

  const Topology& topology_;
  Collective family_;
  std::optional<Level> encodes_from_;
  std::vector<HostSample> hosts_;
  std::vector<Level> levels_;  // Those that its messages use.
  ByLevel<int> rounds_;
  int pieces_ = 1;
  int widest_bundle_ = 0;
  int encodings_ = 0;
  std::uint64_t senders_ = 1;  // The most remote ranks that one rank receives from.
};

}  // namespace ringlet
