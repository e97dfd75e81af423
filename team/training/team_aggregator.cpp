#include "team/training/team_aggregator.hpp"

#include "base/log.hpp"

namespace ringlet::team {

using namespace aggregation;

TeamAggregator::TeamAggregator(std::shared_ptr<Program> program, std::span<const Tensor> gradients,
                               const AggregatorOptions& options)
    : TeamCore(std::move(program), options.name, gradients, options.codec, options.bucket_bytes),
      options_(options),
      places_(tensors_.size()) {
  check_options(*this, options);
  if (options.mode > AggregatorOptions::Mode::bulk)
    refuse(
        "on a team the mode must be synchronous or bulk; for rounds in the background, use local "
        "steps with overlap");
  if (!is_weighted(options)) refuse("on a team, the gradients are always weighted");
  replica_ = std::make_shared<GradientReplica>(tensors_, options, choice_);
  for (std::size_t bucket = 0; bucket < replica_->buckets.size(); ++bucket) {
    for (const Range& range : replica_->buckets[bucket].ranges)
      places_[range.tensor] = {bucket, range.offset};
  }
  attach(replica_, terms_of(options));
}

void TeamAggregator::expect_between_rounds(std::string_view call) const {
  if (std::ranges::count(submitted_, true) > 0)
    refuse("{} must come between rounds, not between submit and wait", call);
}

void TeamAggregator::set_weight(double weight) {
  expect_between_rounds("set_weight");
  if (weight != 0 && !is_usable(weight))
    refuse("a weight must be 0 or a number from 1e-37 to 1e29, not {}", weight);
  weight_ = weight;
}

void TeamAggregator::submit(std::string_view name, const Tensor* place) {
  act([&] {
    const std::size_t index = index_of(name);
    Tensor& tensor = tensors_[index];
    if (submitted_[index]) refuse("the tensor \"{}\" was submitted twice", name);
    const Tensor& given = place != nullptr ? *place : tensor;
    check_place(index, given);
    claim(claims_, tensor.name, given);
    tensor.data = given.data;
    tensor.strides = given.strides;
    const auto [bucket, offset] = places_[index];
    read_values(tensor, 0, tensor.count(), replica_->inputs[bucket].at(offset));
    submitted_[index] = true;
    meter_.count_gradient();
    meter_.enter(State::collecting);
  });
}

// Gradients count only if they were computed from the state that the round is for.
int TeamAggregator::wait() {
  act([&] {
    for (std::size_t index = 0; index < tensors_.size(); ++index) {
      if (!submitted_[index] && weight_ > 0)
        refuse("the tensor \"{}\" has not been submitted", tensors_[index].name);
      check_data(tensors_[index]);
    }
    submitted_.assign(tensors_.size(), false);
    claims_.clear();
    has_stepped_ = true;
    meter_.enter(State::aggregating);
    const Clock::time_point began = Clock::now();
    Work work{0, weight_ > 0, weight_};
    Answer answer;
    do {
      program_->send({Wish::round, true, work});
      answer = await_answer();
      const std::uint64_t reached = answer.turn - (replica_->result.empty() ? 0 : 1);
      if (take_registered(answer)) {
        work = {};
      } else if (reached != turn_) {
        log(LogLevel::warning,
            "{} goes from round {} to round {} with no registered state to catch up by",
            program_->name(), turn_, reached);
      }
      turn_ = answer.turn;
    } while (replica_->result.empty());
    meter_.enter(State::broadcasting);
    write(replica_->result);
    meter_.count_round(began);
    meter_.enter(State::idle);
    finish(answer, turn_ - 1);  // The program has yet to apply this result.
  });
  return 1;
}

void TeamAggregator::write(const GradientReplica::Buffers& result) {
  for (std::size_t index = 0; index < tensors_.size(); ++index) {
    const auto [bucket, offset] = places_[index];
    write_values(tensors_[index], 0, tensors_[index].count(), result[bucket].at(offset));
  }
}

int TeamAggregator::drain() {
  act([&] {
    expect_between_rounds("drain");
    for (const Tensor& tensor : tensors_) check_data(tensor);
    write(replica_->zeros);
  });
  return 0;
}

std::vector<Bucket> TeamAggregator::buckets() const {
  std::vector<Bucket> all;
  for (const Bundle& bundle : replica_->buckets) {
    const auto missing = std::ranges::count_if(
        bundle.ranges, [&](const Range& range) { return !submitted_[range.tensor]; });
    all.push_back(describe_bucket(*this, all.size(), bundle, missing));
  }
  return all;
}

// The residuals are the team thread's, and would be dropped at loading. So zeros stand for them.
void TeamAggregator::visit_state(std::uint64_t turn,
                                 const std::function<void(std::span<const Tensor>)>& visit) {
  AggregatorCounters counters{turn, turn, options_.seed};
  Position nowhere;
  std::vector<Tensor> arrays = {view_of(kSharedCounters, counters),
                                {kOrder, replica_->order.data(), DataType::u32, {tensors_.size()}},
                                view_of(kPosition, nowhere)};
  for (std::size_t index = 0; index < tensors_.size(); ++index) {
    if (options_.feedback && is_lossy(tensors_[index].codec))
      arrays.push_back(replica_->zeros[places_[index].first].view(kResidual, tensors_[index],
                                                                  places_[index].second));
    if (std::vector<float>& state = replica_->handed_states[index]; !state.empty())
      arrays.push_back(
          {kCodecState + tensors_[index].name, state.data(), DataType::f32, {state.size()}});
  }
  visit(arrays);
}

std::uint64_t TeamAggregator::check(std::span<const Tensor> saved) const {
  return struct_in<AggregatorCounters>(saved, kSharedCounters).delivered;
}

Offer TeamAggregator::offer_own(std::uint64_t latest) {
  const std::uint64_t turn = turn_ <= latest ? turn_ : 0;
  const auto counters =
      std::make_shared<AggregatorCounters>(AggregatorCounters{turn, turn, options_.seed});
  return {turn, options_.seed, {view_of(kSharedCounters, *counters)}, counters};
}

}  // namespace ringlet::team
