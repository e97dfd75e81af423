// The aggregator is a queue of rounds. A wait adds the round that was open, and hands over the
// oldest ones until no more than a bound are left. The bound is 0 in the synchronous and bulk
// modes, fixed in the asynchronous one, and moved by the ranks' waiting times in the adaptive one.
// It never depends on what has arrived, so all ranks are given the same bits at the same step.
#pragma once

#include <ringlet/codec.hpp>

#include <cfloat>

#include "aggregation/bundle.hpp"
#include "aggregation/communicator_core.hpp"

namespace ringlet::aggregation {

/// The limits of a weight: it multiplies f32 values, and 2^30 weights must add up in an f32.
constexpr bool is_usable(double weight) { return weight >= FLT_MIN && weight <= FLT_MAX * 0x1p-30; }

/// Saved byte for byte, so the layout is part of the file format.
struct AggregatorCounters {
  std::uint64_t delivered = 0;
  std::uint64_t draws = 0;  ///< The delivered rounds that were not taken back.
  std::uint64_t seed = 0;
  std::uint64_t pending = 0;  ///< Rounds that have ended, but are not handed over yet.
  std::uint64_t bound = 0;
  std::uint64_t calm = 0;  ///< Rounds in a row in which the ranks hardly waited.
};
inline const std::string kOrder = "shared/order";

constexpr bool is_weighted(const AggregatorOptions& options) {
  return options.weights == AggregatorOptions::Weights::on;
}
void check_options(const Core& core, const AggregatorOptions& options);
/// The options that all ranks must share.
Terms terms_of(const AggregatorOptions& options);
std::string_view algorithm_of(AggregatorOptions::Exchange exchange);
/// `missing` of the bundle's tensors have not been submitted.
Bucket describe_bucket(const Core& core, std::size_t id, const Bundle& bundle, std::size_t missing);

class AggregatorCore final : public CommunicatorCore, public AggregatorCalls {
 public:
  AggregatorCore(Communicator& communicator, std::span<const Tensor> gradients,
                 const AggregatorOptions& options);

  void set_weight(double weight) override;
  void submit(std::string_view name, const Tensor* place) override;
  int wait() override;
  void wait(std::string_view name) override;
  int drain() override;
  void undo() override;
  void rebuild() override;
  std::vector<Bucket> buckets() const override;
  int staleness() const override { return static_cast<int>(counters_.bound); }
  std::uint64_t rounds() const override { return counters_.delivered; }

 private:
  /// What a rank tells the others with each round.
  struct Note {
    double weight = 1;
    double waiting = 0;  ///< The share of its last step that it waited.
  };
  /// What all ranks learn from the notes.
  struct Summary {
    double weight = 0;
    double waiting = 0;
    std::uint64_t bound = 0;   ///< When the round began.
    std::int64_t refused = 0;  ///< One more than the first rank whose weight is invalid.
  };
  /// One bucket in one round.
  struct Flight {
    Values buffer;
    void* values = nullptr;  ///< The buffer, or the bucket's only tensor.
    std::size_t missing = 0;
    bool settled = true;  ///< The values are the result.
    bool written = false;
    Request request;
  };
  struct Round {
    std::vector<Flight> flights;
    std::size_t started = 0;
    std::vector<Note> notes;
    Request notes_request;
    bool summarised = true;
    Summary summary;
    bool finite = true;
    bool has_counted = false;      ///< It has been handed over, and has changed the codecs' state.
    std::optional<Error> failure;  ///< From starting a call. `wait` reports it.
    Clock::time_point began = Clock::now();
  };
  struct Place {
    std::size_t bucket;
    std::size_t offset;
  };

  // aggregator_rounds.cpp
  bool is_eager() const;
  Round& open_round();
  void fill(std::size_t index, bool zeros);
  void complete(std::size_t buckets, bool with_zeros);
  Call call_for(Communicator& communicator, std::size_t bucket, void* values);

  // aggregator_results.cpp
  void summarise(Round& round);
  void settle(Round& round, std::size_t bucket);
  void settle_oldest(std::size_t rounds);
  bool is_refused(const Summary& summary) const;
  void write(Round& round, std::size_t bucket);
  void write_sum(std::span<Round> rounds);
  [[noreturn]] void discard(std::size_t position);
  int hand_over(std::size_t rounds);
  void adapt(const Summary& summary);
  void take_back(Round& round);

  // aggregator_state.cpp
  void check_calls(Communicator& communicator) override;
  Terms terms() const override { return terms_of(options_); }
  Progress progress() const override { return {counters_.delivered, counters_.pending}; }
  void reset() override;
  void settle(bool agreed) override;
  void leave(bool failed) override;
  std::vector<Tensor> list() override;
  Progress check(std::span<const Tensor> saved) const override;
  void resume(const Meeting& meeting) override;
  void expect_between_rounds(std::string_view call) const;
  bool is_fed_back(const std::string& codec) const { return options_.feedback && is_lossy(codec); }
  void copy_out_memories();
  void arrange();

  const AggregatorOptions options_;
  const std::size_t held_;  // The most that the bound can be.
  AggregatorCounters counters_;
  std::vector<std::uint32_t> order_;  // The order of the tensors, which determines the buckets.

  std::vector<Bundle> buckets_;
  std::vector<Place> places_;             // By tensor.
  std::vector<ErrorFeedback> feedback_;   // By bucket.
  std::vector<Values> listed_residuals_;  // By tensor: copies, from list until the next round.
  std::vector<std::vector<float>> listed_states_;  // With those, the codec's.

  Note note_;
  Clock::time_point last_hand_over_ = Clock::now();
  bool open_ = false;
  std::vector<bool> submitted_;
  Claims claims_;
  std::vector<std::uint32_t> arrivals_;  // The order of the latest round's tensors.
  std::vector<Round> rounds_;            // The pending ones, the open one, and spare ones.
};

}  // namespace ringlet::aggregation
