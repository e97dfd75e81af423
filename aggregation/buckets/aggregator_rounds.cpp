// The aggregator's rounds, until their calls have started.
#include "aggregation/buckets/aggregator.hpp"
#include "aggregation/loops.hpp"
#include "base/hash.hpp"

namespace ringlet::aggregation {

std::string_view algorithm_of(AggregatorOptions::Exchange exchange) {
  constexpr std::array<std::string_view, 5> kNames = {"", "ring", "one_shot", "direct", "tree"};
  return kNames.at(static_cast<std::size_t>(exchange));
}

bool AggregatorCore::is_eager() const {
  return options_.mode == AggregatorOptions::Mode::synchronous && !options_.agree;
}

void AggregatorCore::set_weight(double weight) {
  expect_between_rounds("set_weight");
  if (!is_weighted(options_) && weight != 1) refuse("it was made without weights");
  note_.weight = weight;
}

void AggregatorCore::submit(std::string_view name, const Tensor* place) {
  act([&] {
    const std::size_t index = index_of(name);
    Tensor& tensor = tensors_[index];
    if (open_ && submitted_[index]) refuse("the tensor \"{}\" was submitted twice", name);
    const Tensor& given = place != nullptr ? *place : tensor;
    check_place(index, given);
    open_round();
    claim(claims_, tensor.name, given);
    tensor.data = given.data;
    tensor.strides = given.strides;
    fill(index, !is_usable(note_.weight));
    meter_.count_gradient();
  });
}

int AggregatorCore::wait() {
  int rounds = 0;
  act([&] {
    complete(buckets_.size(), !is_usable(note_.weight));
    open_ = false;
    ++counters_.pending;
    rounds = hand_over(counters_.pending - std::min(counters_.pending, counters_.bound));
  });
  return rounds;
}

void AggregatorCore::wait(std::string_view name) {
  act([&] {
    const std::size_t bucket = places_[index_of(name)].bucket;
    if (!is_eager()) refuse("only the synchronous mode, without agree, can wait for one tensor");
    complete(bucket + 1, !is_usable(note_.weight));
    Round& round = rounds_.front();
    const Clock::time_point start = Clock::now();
    settle(round, bucket);
    meter_.count_wait(seconds_since(start));
    if (is_refused(round.summary)) {  // The round ends as on the other ranks, with the error.
      complete(buckets_.size(), true);
      wait();
    }
    if (round.started == buckets_.size()) meter_.enter(State::broadcasting);
    write(round, bucket);
    round.flights[bucket].buffer = {};
    for (const Range& range : buckets_[bucket].ranges) claims_.erase(tensors_[range.tensor].data);
  });
}

int AggregatorCore::drain() {
  int rounds = 0;
  act([&] {
    expect_between_rounds("drain");
    for (const Tensor& tensor : tensors_) check_data(tensor);
    rounds = hand_over(counters_.pending);
  });
  return rounds;
}

void AggregatorCore::undo() {
  act([&] {
    // After an abort this throws, which gives the open round up.
    if (open_) communicator_.run(std::span<const Call>());
    expect_between_rounds("undo");
    if (held_ > 0) refuse("only a round of the synchronous or bulk mode can be undone");
    Round& round = rounds_.front();
    if (!std::exchange(round.has_counted, false)) return;
    take_back(round);
    listed_residuals_.clear();
    --counters_.draws;
  });
}

AggregatorCore::Round& AggregatorCore::open_round() {
  Round& round = rounds_[counters_.pending];
  if (std::exchange(open_, true)) return round;
  listed_residuals_.clear();
  submitted_.assign(tensors_.size(), false);
  arrivals_.clear();
  claims_.clear();
  for (std::size_t bucket = 0; bucket < buckets_.size(); ++bucket) {
    Flight& flight = round.flights[bucket];
    flight = {std::move(flight.buffer), nullptr, buckets_[bucket].ranges.size(), false, false, {}};
  }
  round.started = 0;
  round.summarised = false;
  round.summary = {.bound = counters_.bound};
  round.finite = true;
  round.has_counted = false;
  round.failure.reset();
  round.began = Clock::now();
  round.notes.assign(communicator_.size(), note_);
  try {
    round.notes_request = communicator_.start(all_gather(
        &round.notes[communicator_.rank()], round.notes.data(), sizeof note_, DataType::byte));
  } catch (const Error& error) {
    round.failure = error;
  }
  meter_.enter(State::collecting);
  return round;
}

void AggregatorCore::fill(std::size_t index, bool zeros) {
  Round& round = open_round();
  const Tensor& tensor = tensors_[index];
  const Bundle& bucket = buckets_[places_[index].bucket];
  Flight& flight = round.flights[places_[index].bucket];
  const bool in_place = is_eager() && bucket.ranges.size() == 1 && holds_values(tensor);
  if (!in_place && !flight.buffer) flight.buffer = Values(bucket.type, bucket.count);
  flight.values = in_place ? tensor.data : flight.buffer.at();

  if (bucket.is_narrow()) {
    read_elements(tensor, 0, tensor.count(), bucket.at(flight.values, places_[index].offset));
  } else {
    with_value_type(bucket.type, [&]<class T>(T zero) {
      T* const values = static_cast<T*>(flight.values) + places_[index].offset;
      if (zeros) return void(std::fill_n(values, tensor.count(), zero));
      read_values(tensor, 0, tensor.count(), values);
      if (note_.weight != 1) loops::multiply(values, static_cast<T>(note_.weight), tensor.count());
    });
  }
  submitted_[index] = true;
  arrivals_.push_back(index);
  --flight.missing;

  try {
    for (; round.started < buckets_.size(); ++round.started) {
      Flight& next = round.flights[round.started];
      if (next.missing > 0) return;
      next.request = communicator_.start(call_for(communicator_, round.started, next.values));
    }
  } catch (const Error& error) {
    round.failure = error;
  }
  meter_.enter(State::aggregating);
}

/// Makes sure that the first `buckets` buckets are full. A missing tensor is filled with zeros if
/// `with_zeros` is set, and is otherwise an error.
void AggregatorCore::complete(std::size_t buckets, bool with_zeros) {
  const std::size_t full = open_ ? std::min(rounds_[counters_.pending].started, buckets) : 0;
  std::vector<std::size_t> missing;
  for (const Bundle& bucket : std::span(buckets_).subspan(full, buckets - full)) {
    for (const Range& range : bucket.ranges) {
      if (open_ && submitted_[range.tensor]) continue;
      const Tensor& tensor = tensors_[missing.emplace_back(range.tensor)];
      if (!with_zeros) refuse("the tensor \"{}\" has not been submitted", tensor.name);
      check_data(tensor);
    }
  }
  for (const std::size_t index : missing) fill(index, true);
}

Call AggregatorCore::call_for(Communicator& communicator, std::size_t bucket, void* values) {
  const std::uint64_t seed = mix(mix(counters_.seed, counters_.draws + counters_.pending), bucket);
  Call call = buckets_[bucket].sum_bucket(values, feedback_[bucket], seed);
  if (buckets_[bucket].is_narrow()) call.op = options_.op;  // So that it is rounded once.
  call.algorithm = algorithm_of(options_.exchange);
  choice_->apply(communicator, call);
  return call;
}

}  // namespace ringlet::aggregation
