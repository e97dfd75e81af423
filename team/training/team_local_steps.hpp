// Local steps on a team, as the program's thread goes through them.
#pragma once

#include "team/training/local_replica.hpp"
#include "team/training/team_core.hpp"

namespace ringlet::team {

class TeamLocalSteps final : public TeamCore, public aggregation::LocalCalls {
 public:
  TeamLocalSteps(std::shared_ptr<Program> program, std::span<const Tensor> parameters,
                 const LocalOptions& options);

  void correct(std::span<const Tensor> gradients) override;
  void set_control(std::span<const Tensor> gradients) override;
  bool step(double rate, std::optional<double> weight) override;
  void synchronise() override;
  bool takes_part() const override { return own_.drawn != 0; }
  std::uint64_t rounds() const override { return schedule_.rounds(turn_); }
  bool finished() const override { return schedule_.is_over(turn_); }

 private:
  void visit_state(std::uint64_t turn,
                   const std::function<void(std::span<const Tensor>)>& visit) override;
  std::uint64_t check(std::span<const Tensor> saved) const override;
  Offer offer_own(std::uint64_t latest) override;
  void take_state(const Answer& answer) override;

  void fall_in();
  bool advance();
  void launch();
  void take(const Answer& answer);
  void fill_mirror(const aggregation::Fragment& fragment);
  /// Moves the parameters this share of the way to the mirror.
  void land(const aggregation::Fragment& fragment, double share);
  void draw();

  const aggregation::Schedule schedule_;
  const std::shared_ptr<LocalReplica> replica_;
  aggregation::OwnCounters own_;
  std::vector<std::optional<double>> weights_;  // By fragment: of the steps since its last launch.
  bool is_active_ = false;
  bool gives_brief_ = false;
  aggregation::Clock::time_point launched_at_;
};

}  // namespace ringlet::team
