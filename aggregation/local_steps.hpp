// When the ranks exchange what; outer.hpp has the maths.
//
// In a round each fragment of the model has a turn. A turn is launched at one step and lands at the
// same or a later one. It travels in parts, and a part changes x once the ranks have agreed on it.
// The parameters change last, so a turn that fails can go on from its next part with all the work.
#pragma once

#include <deque>

#include "aggregation/core.hpp"
#include "aggregation/outer.hpp"

namespace ringlet::aggregation {

class LocalCore final : public Core {
 public:
  LocalCore(Communicator& communicator, std::span<const Tensor> parameters,
            const LocalOptions& options);

  void correct(std::span<const Tensor> gradients);
  void set_control(std::span<const Tensor> gradients);
  bool step(double rate);
  void synchronise();
  bool takes_part() const { return own_.drawn != 0; }
  std::uint64_t rounds() const { return shared_.turns / fragments_.size(); }
  bool finished() const { return options_.max_rounds != 0 && rounds() >= options_.max_rounds; }

 private:
  struct SharedCounters {
    std::uint64_t turns = 0;  ///< That have landed.
    std::uint64_t parts = 0;  ///< Of the present turn, that have been applied.
    std::uint64_t seed = 0;
    std::uint64_t fragments = 0;
    std::uint64_t part_bytes = 0;
  };
  /// What a new rank takes over, to keep in step with the others.
  struct Timing {
    std::uint64_t steps = 0;  ///< Since the last launch.
    std::uint64_t launched = 0;
    std::uint64_t forced = 0;  ///< Turns that are due whatever the steps.
  };
  /// Option I's gradient at x is that of the first step that has one. A skipped step has none.
  enum Control : std::uint64_t { unknown, known, coming };
  struct OwnCounters {
    Timing timing;
    std::uint64_t unsent = 0;  ///< So many of the next turns' fragments hold work.
    std::uint64_t drawn = 1;
    Control control = unknown;
    double rate_sum = 0;
  };
  /// A part on its way.
  struct Transfer {
    std::vector<Parcel> parcels;
    bool started = false;
    Request request;
  };
  /// The calls of the present turn.
  struct Turn {
    Agenda agenda;
    std::vector<Work> works;
    Request works_request;
    std::deque<Transfer> transfers;  ///< From the first part that has not been applied.
    Clock::time_point began = Clock::now();
  };

  // local_turns.cpp
  const Fragment& fragment() const { return fragments_[shared_.turns % fragments_.size()]; }
  bool warming_up() const { return rounds() < options_.warmup_steps; }
  std::uint64_t steps_before_turn() const;
  bool advance();
  void launch();
  void launch_quietly();
  void pack_ahead(std::size_t parts);
  void hear_of_work();
  void apply_parts();
  void land();
  void draw();

  // local_steps.cpp
  void check_options() const;
  std::vector<std::size_t> indices_of(std::span<const Tensor> gradients) const;
  void check_calls(Communicator& communicator) override;
  Terms terms() const override;
  Progress progress() const override { return {shared_.turns, shared_.parts}; }
  void reset() override;
  void settle(bool agreed) override;
  void leave(bool /*failed*/) override { turn_.reset(); }
  std::vector<Tensor> list() override;
  Progress check(std::span<const Tensor> saved) const override;
  void resume(const Meeting& meeting) override;
  void carry_on() override { advance(); }

  const LocalOptions options_;
  std::vector<Fragment> fragments_;
  Outer outer_;
  SharedCounters shared_;
  OwnCounters own_;
  std::unique_ptr<Turn> turn_;
};

}  // namespace ringlet::aggregation
