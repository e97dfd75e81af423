// The aggregator's buckets, and what it keeps from round to round.
#include <cstring>

#include "aggregation/buckets/aggregator.hpp"
#include "compression/residual.hpp"

namespace ringlet::aggregation {
namespace {

constexpr int kMostStaleness = 64;

std::size_t most_held_back(const AggregatorOptions& options) {
  return options.mode >= AggregatorOptions::Mode::asynchronous ? options.staleness : 0;
}

}  // namespace

void check_options(const Core& core, const AggregatorOptions& options) {
  if (options.op != Op::sum && options.op != Op::average)
    core.refuse("the operator must be sum or avg");
  if (options.mode > AggregatorOptions::Mode::adaptive) core.refuse("the mode is unknown");
  if (options.exchange > AggregatorOptions::Exchange::reduce_broadcast)
    core.refuse("the exchange is unknown");
  if (options.staleness < 1 || options.staleness > kMostStaleness)
    core.refuse("the staleness must be from 1 to {}, not {}", kMostStaleness, options.staleness);
  if (!is_weighted(options) && most_held_back(options) > 0)
    core.refuse("without weights, the mode must be synchronous or bulk");
}

Terms terms_of(const AggregatorOptions& options) {
  return {{"the aggregator's operator", std::string(name_of(options.op))},
          {"the mode", fmt::to_string(static_cast<int>(options.mode))},
          {"the staleness", fmt::to_string(most_held_back(options))},
          {"the exchange", fmt::to_string(static_cast<int>(options.exchange))},
          {"bucket_bytes", fmt::to_string(options.bucket_bytes)},
          {"agree", fmt::to_string(options.agree)},
          {"weighted", fmt::to_string(is_weighted(options))},
          {"feedback", fmt::to_string(options.feedback)}};
}

Bucket describe_bucket(const Core& core, std::size_t id, const Bundle& bundle,
                       std::size_t missing) {
  using Fill = Bucket::Fill;
  Bucket bucket{static_cast<int>(id),
                bundle.bytes(),
                missing == bundle.ranges.size() ? Fill::empty
                : missing > 0                   ? Fill::partial
                                                : Fill::full,
                {}};
  for (const Range& range : bundle.ranges)
    bucket.tensors.push_back(core.tensors()[range.tensor].name);
  return bucket;
}

AggregatorCore::AggregatorCore(Communicator& communicator, std::span<const Tensor> gradients,
                               const AggregatorOptions& options)
    : CommunicatorCore(options.name, gradients, options.codec, options.bucket_bytes),
      options_(options),
      held_(most_held_back(options)) {
  check_options(*this, options);
  order_.reserve(gradients.size());
  for (const Tensor& gradient : gradients) order_.push_back(index_of(gradient.name));
  arrange();
  join(communicator);
}

void AggregatorCore::check_calls(Communicator& communicator) {
  for (std::size_t bucket = 0; bucket < buckets_.size(); ++bucket)
    communicator.algorithm_for(call_for(communicator, bucket, nullptr));
}

void AggregatorCore::expect_between_rounds(std::string_view call) const {
  if (open_) refuse("{} must come between rounds, not between submit and wait", call);
}

std::vector<Bucket> AggregatorCore::buckets() const {
  std::vector<Bucket> result(buckets_.size());
  for (std::size_t id = 0; id < result.size(); ++id) {
    const Bundle& bundle = buckets_[id];
    const std::size_t all = bundle.ranges.size();
    const std::size_t missing = open_ ? rounds_[counters_.pending].flights[id].missing : all;
    result[id] = describe_bucket(*this, id, bundle, missing);
  }
  return result;
}

void AggregatorCore::rebuild() {
  act([&] {
    std::vector<std::uint32_t> order = arrivals_.size() == order_.size() ? arrivals_ : order_;
    check_everywhere(communicator_, [&] { settle(true); });
    run_agreed(communicator_, [&] { copy_from_rank(communicator_, 0, std::span(order)); });
    order_ = std::move(order);
    arrange();
  });
}

void AggregatorCore::reset() {
  counters_ = {.seed = options_.seed};
  listed_residuals_.clear();
  for (std::size_t bucket = 0; bucket < buckets_.size(); ++bucket)
    feedback_[bucket] = buckets_[bucket].new_memory(tensors_, options_.feedback, counters_.seed);
}

void AggregatorCore::settle(bool agreed) {
  expect_between_rounds("saving, restoring or rebuilding");
  try {
    settle_oldest(counters_.pending);
  } catch (const Error&) {
    if (options_.agree && !agreed) communicator_.agree(false);  // For the others' next wait.
    throw;
  }
}

void AggregatorCore::leave(bool failed) {
  if (held_ == 0 && (open_ || counters_.pending > 0)) take_back(rounds_.front());
  open_ = false;
  try {
    if (!failed) settle_oldest(counters_.pending);
  } catch (const Error&) {
    failed = true;
  }
  if (failed) counters_.pending = 0;
  for (Round& round : rounds_) {
    round.notes_request = {};
    round.started = 0;
    round.has_counted = false;
    for (Flight& flight : round.flights) flight.request = {};
  }
}

void AggregatorCore::copy_out_memories() {
  if (!listed_residuals_.empty()) return;
  listed_residuals_.resize(tensors_.size());
  listed_states_.clear();
  for (const Tensor& tensor : tensors_) listed_states_.emplace_back(state_size(tensor));
  for (std::size_t bucket = 0; bucket < buckets_.size(); ++bucket) {
    const std::vector<float> state = Residual::of(feedback_[bucket])->state();
    for (auto next = state.begin(); const Range& range : buckets_[bucket].ranges) {
      std::vector<float>& copy = listed_states_[range.tensor];
      next = std::ranges::copy_n(next, std::ssize(copy), copy.begin()).in;
    }
    if (!is_fed_back(buckets_[bucket].codec)) continue;
    const std::vector<float> residual = feedback_[bucket].residual();
    for (const Range& range : buckets_[bucket].ranges) {
      const Values& copy = listed_residuals_[range.tensor] = Values(DataType::f32, range.count);
      if (!residual.empty())
        std::copy_n(residual.data() + range.offset, range.count, copy.at<float>());
    }
  }
}

std::vector<Tensor> AggregatorCore::list() {
  std::vector<Tensor> arrays = {view_of(kSharedCounters, counters_),
                                {kOrder, order_.data(), DataType::u32, {order_.size()}}};
  copy_out_memories();
  for (std::size_t index = 0; index < tensors_.size(); ++index) {
    if (is_fed_back(tensors_[index].codec))
      arrays.push_back(listed_residuals_[index].view(kResidual, tensors_[index]));
    if (std::vector<float>& state = listed_states_[index]; !state.empty())
      arrays.push_back(
          {kCodecState + tensors_[index].name, state.data(), DataType::f32, {state.size()}});
  }
  // The list has one form whatever is pending, so that it can be a framework's template.
  for (std::size_t position = 0; position < held_; ++position) {
    Round& round = rounds_[position];
    const bool unused = position >= counters_.pending;
    if (unused) round.summary = {};
    arrays.push_back(view_of(fmt::format("shared/pending{}", position), round.summary));
    const std::string prefix = arrays.back().name + "/";
    for (std::size_t bucket = 0; bucket < buckets_.size(); ++bucket) {
      const Bundle& bundle = buckets_[bucket];
      Values& buffer = round.flights[bucket].buffer;
      if (!buffer) buffer = Values(bundle.type, bundle.count);
      if (unused) std::memset(buffer.at(), 0, bundle.bytes());
      for (const Range& range : bundle.ranges)
        arrays.push_back(buffer.view(prefix, tensors_[range.tensor], range.offset));
    }
  }
  // Ranks compare these one by one, while their buckets may still differ.
  std::ranges::sort(arrays, {}, &Tensor::name);
  return arrays;
}

CommunicatorCore::Progress AggregatorCore::check(std::span<const Tensor> saved) const {
  const auto counters = struct_in<AggregatorCounters>(saved, kSharedCounters);
  if (counters.pending > held_ || counters.bound > held_) refuse("the saved counters are damaged");
  for (const Tensor& array : saved) {
    if (array.name == kOrder) {
      std::vector<std::uint32_t> order(order_.size());
      read_elements(array, 0, order.size(), order.data());
      std::ranges::sort(order);
      if (order.back() >= order.size() || std::ranges::adjacent_find(order) != order.end())
        refuse("the saved order of the tensors is damaged");
    } else if (array.name.starts_with(kResidual) || array.name.starts_with(kCodecState)) {
      std::vector<float> residual(array.count());
      read_elements(array, 0, residual.size(), residual.data());
      if (!are_finite(array.type, residual.data(), residual.size()))
        refuse("\"{}\" is not finite", array.name);
    }
  }
  return {counters.delivered, counters.pending};
}

// After a failure, some ranks may have got further with a codec's state than others.
void AggregatorCore::resume(const Meeting& meeting) {
  copy_out_memories();
  std::vector<float> all;
  for (const std::vector<float>& state : listed_states_)
    all.insert(all.end(), state.begin(), state.end());
  if (!all.empty()) copy_from_rank(communicator_, meeting.leader, std::span(all));
  for (auto next = all.begin(); std::vector<float> & state : listed_states_)
    next = std::ranges::copy_n(next, std::ssize(state), state.begin()).in;
  if (options_.mode != AggregatorOptions::Mode::adaptive) counters_.bound = held_;
  arrange();
}

/// Forms the buckets from the order. Residuals and pending results follow their tensors.
void AggregatorCore::arrange() {
  copy_out_memories();
  std::vector<Bundle> buckets =
      form_buckets(tensors_, order_, options_.bucket_bytes, is_weighted(options_));
  std::vector<Place> places(tensors_.size());
  std::vector<ErrorFeedback> feedback;
  std::vector<Round> rounds(held_ + 1);
  for (Round& round : rounds) round.flights.resize(buckets.size());

  for (std::size_t bucket = 0; bucket < buckets.size(); ++bucket) {
    const Bundle& bundle = buckets[bucket];
    std::vector<float> residual, state;
    for (const Range& range : bundle.ranges) {
      state.insert(state.end(), listed_states_[range.tensor].begin(),
                   listed_states_[range.tensor].end());
      places[range.tensor] = {bucket, range.offset};
      if (const Values& own = listed_residuals_[range.tensor])
        residual.insert(residual.end(), own.at<float>(), own.at<float>(range.count));
    }
    feedback.emplace_back(bundle.new_memory(tensors_, options_.feedback, counters_.seed))
        .set_residual(residual);
    Residual::of(feedback.back())->set_state(std::move(state));

    for (std::size_t position = 0; position < counters_.pending; ++position) {
      rounds[position].summary = rounds_[position].summary;
      Flight& flight = rounds[position].flights[bucket];
      flight.buffer = Values(bundle.type, bundle.count);
      flight.values = flight.buffer.at();
      for (const Range& range : bundle.ranges) {
        const Place old = places_[range.tensor];
        std::memcpy(flight.buffer.at(range.offset),
                    rounds_[position].flights[old.bucket].buffer.at(old.offset),
                    range.count * size_of(bundle.type));
      }
    }
  }
  buckets_ = std::move(buckets);
  places_ = std::move(places);
  feedback_ = std::move(feedback);
  rounds_ = std::move(rounds);
  listed_residuals_.clear();
}

}  // namespace ringlet::aggregation
