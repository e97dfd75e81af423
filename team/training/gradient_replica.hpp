// The aggregator's rounds on a team. The model is the program's, so all that the replica holds is a
// count of rounds, the codecs' states, and the last results for a program that has missed them.
#pragma once

#include <deque>

#include "aggregation/buckets/aggregator.hpp"
#include "team/rounds/method.hpp"

namespace ringlet::team {

class GradientReplica final : public Method {
 public:
  using Buffers = std::vector<aggregation::Values>;  ///< By bucket.
  using States = std::vector<std::vector<float>>;    ///< The codecs', by tensor.

  GradientReplica(std::span<const Tensor> gradients, AggregatorOptions options,
                  std::shared_ptr<aggregation::CodecChoice> choice);

  Traits traits() const override { return {.replays = true}; }
  std::uint64_t turn() const override { return counters.delivered; }
  std::uint64_t oldest_turn() const override { return turn() - backlog_.size(); }
  std::size_t pieces() const override { return 1; }
  std::size_t piece_bytes(std::size_t /*piece*/) const override;
  void read_piece(std::size_t piece, char* bytes) const override;
  void write_piece(std::size_t piece, const char* bytes) override;
  void install(std::span<const Tensor> arrays) override;
  std::function<void()> exchange(Communicator& column, std::span<const Work> works) override;
  void abandon() override;
  void drop_change() override;
  std::uint64_t hand_over(std::optional<std::uint64_t> programs_turn, bool is_in_step,
                          bool is_whole) override;

  std::vector<std::uint32_t> order;  ///< Of the tensors: that of their names.
  const std::vector<aggregation::Bundle> buckets;
  const Buffers zeros = make_buffers();
  aggregation::AggregatorCounters counters;
  // These pass between the two threads.
  Buffers inputs;
  Buffers result;  ///< Empty if the answer has none.
  States handed_states;

 private:
  Buffers make_buffers() const;
  States states() const;
  void restart(aggregation::AggregatorCounters from,
               const std::function<void(std::size_t, std::span<float>)>& fill);
  const void* weighted(std::size_t index, double weight);
  void apply(double weight);

  const AggregatorOptions options_;
  const std::vector<Tensor> forms_;
  std::shared_ptr<aggregation::CodecChoice> choice_;
  Buffers sums_;
  std::deque<Buffers> backlog_;
  std::vector<ErrorFeedback> feedback_;
  std::vector<Request> requests_;
  std::size_t summed_ = 0;  // The buckets whose residuals have changed since the last commit.
};

}  // namespace ringlet::team
