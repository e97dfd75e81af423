// The aggregator on a team, as the program's thread goes through it. A round begins at its wait.
#pragma once

#include "team/training/gradient_replica.hpp"
#include "team/training/team_core.hpp"

namespace ringlet::team {

class TeamAggregator final : public TeamCore, public aggregation::AggregatorCalls {
 public:
  TeamAggregator(std::shared_ptr<Program> program, std::span<const Tensor> gradients,
                 const AggregatorOptions& options);

  void set_weight(double weight) override;
  void submit(std::string_view name, const Tensor* place) override;
  int wait() override;
  void wait(std::string_view /*name*/) override {
    refuse("on a team, no tensor is ready before wait");
  }
  int drain() override;
  void undo() override { refuse("on a team, a round cannot be undone"); }
  void rebuild() override {}  ///< No bucket starts early, so their order does not matter.
  std::vector<Bucket> buckets() const override;
  int staleness() const override { return 0; }
  std::uint64_t rounds() const override { return turn_; }

 private:
  void visit_state(std::uint64_t turn,
                   const std::function<void(std::span<const Tensor>)>& visit) override;
  std::uint64_t check(std::span<const Tensor> saved) const override;
  Offer offer_own(std::uint64_t latest) override;
  void take_state(const Answer& answer) override { turn_ = answer.turn; }
  void expect_between_rounds(std::string_view call) const;
  void write(const GradientReplica::Buffers& result);

  const AggregatorOptions options_;
  std::shared_ptr<GradientReplica> replica_;
  std::vector<std::pair<std::size_t, std::size_t>> places_;  // Each tensor's bucket and offset.
  double weight_ = 1;
  std::vector<bool> submitted_ = std::vector<bool>(tensors_.size());
  aggregation::Claims claims_;
};

}  // namespace ringlet::team
