// When the ranks exchange what; outer.hpp has the maths.
//
// In a round each fragment of the model has a turn. A turn is launched at one step and lands at the
// same or a later one. It travels in parts, and a part changes x once the ranks have agreed on it.
// The parameters change last, so a turn that fails can go on from its next part with all the work.
#pragma once

#include <deque>

#include "aggregation/communicator_core.hpp"
#include "aggregation/local/outer.hpp"
#include "aggregation/local/schedule.hpp"

namespace ringlet::aggregation {

class LocalCore final : public CommunicatorCore, public LocalCalls {
 public:
  LocalCore(Communicator& communicator, std::span<const Tensor> parameters,
            const LocalOptions& options);

  void correct(std::span<const Tensor> gradients) override;
  void set_control(std::span<const Tensor> gradients) override;
  bool step(double rate, std::optional<double> weight) override;
  void synchronise() override;
  bool takes_part() const override { return own_.drawn != 0; }
  std::uint64_t rounds() const override { return schedule_.rounds(shared_.turns); }
  bool finished() const override { return schedule_.is_over(shared_.turns); }

 private:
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
  const Fragment& fragment() const { return schedule_.fragment(shared_.turns); }
  bool advance();
  void launch();
  void launch_quietly();
  void pack_ahead(std::size_t parts);
  void hear_of_work();
  void apply_parts();
  void land();
  void draw();

  // local_steps.cpp
  void check_calls(Communicator& communicator) override;
  Terms terms() const override { return schedule_.terms(); }
  Progress progress() const override { return {shared_.turns, shared_.parts}; }
  void reset() override;
  void settle(bool agreed) override;
  void leave(bool /*failed*/) override { turn_.reset(); }
  std::vector<Tensor> list() override;
  Progress check(std::span<const Tensor> saved) const override;
  void resume(const Meeting& meeting) override;
  void carry_on() override { advance(); }

  const Schedule schedule_;
  const LocalOptions& options_ = schedule_.options;
  Outer outer_;
  SharedCounters shared_;
  OwnCounters own_;
  std::unique_ptr<Turn> turn_;
};

}  // namespace ringlet::aggregation
