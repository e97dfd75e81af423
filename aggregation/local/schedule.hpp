// What follows from the options of local steps: the fragments, when their turns are due, and who
// takes part. It never changes.
#pragma once

#include "aggregation/core.hpp"
#include "aggregation/local/outer.hpp"

namespace ringlet::aggregation {

// Both sets of counters are saved byte for byte, so their layout is part of the file format.

struct SharedCounters {
  std::uint64_t turns = 0;  ///< The turns that have landed.
  std::uint64_t parts = 0;  ///< The parts of the present turn that have been applied.
  std::uint64_t seed = 0;
  std::uint64_t fragments = 0;
  std::uint64_t part_bytes = 0;
};

struct OwnCounters {
  /// What a new rank takes over, to keep in step with the others.
  struct Timing {
    std::uint64_t steps = 0;  ///< Since the last launch.
    std::uint64_t launched = 0;
    std::uint64_t forced = 0;  ///< Turns that are due whatever the steps.
  };
  /// Option I's gradient at x is that of the first step that has one. A skipped step has none.
  enum Control : std::uint64_t { unknown, known, coming };

  void count_step(double rate, std::size_t fragments);
  /// `went_on` says that steps were taken while the turn travelled.
  void count_landing(bool went_on);

  Timing timing;
  /// How many of the coming turns have unsent work in their fragments.
  std::uint64_t unsent = 0;
  std::uint64_t drawn = 1;
  Control control = unknown;
  double rate_sum = 0;
};

class Schedule {
 public:
  /// Refuses bad options, and parameters without memory of their own.
  Schedule(const Core& core, LocalOptions given);

  /// The options that all ranks must share.
  Terms terms() const;
  SharedCounters first_counters() const;
  /// Refuses counters that are invalid, or were saved with other options.
  void check_saved(const Core& core, std::span<const Tensor> saved) const;
  /// The index of each gradient's parameter. It refuses a gradient that does not fit.
  static std::vector<std::size_t> indices_of(const Core& core, std::span<const Tensor> gradients);
  void check_step(const Core& core, std::uint64_t turns, double rate) const;
  void set_control(const Core& core, std::span<const Tensor> gradients, Outer& outer,
                   OwnCounters& own) const;

  // Each takes the number of turns that have landed.
  const Fragment& fragment(std::uint64_t turns) const {
    return fragments[turns % fragments.size()];
  }
  std::uint64_t rounds(std::uint64_t turns) const { return turns / fragments.size(); }
  bool warms_up(std::uint64_t turns) const { return rounds(turns) < options.warmup_steps; }
  bool is_over(std::uint64_t turns) const {
    return options.max_rounds != 0 && rounds(turns) >= options.max_rounds;
  }
  /// Whether a turn is on its way, or should be.
  bool is_due(std::uint64_t turns, const OwnCounters::Timing& timing) const;
  /// Whether the turn that has been launched may travel on while more steps are taken.
  bool may_overlap(std::uint64_t turns, const OwnCounters::Timing& timing) const;
  bool is_drawn(const SharedCounters& shared, int rank, int size) const;

  const LocalOptions options;
  std::vector<Fragment> fragments;

 private:
  void check_options(const Core& core) const;
};

}  // namespace ringlet::aggregation
