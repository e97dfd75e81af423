#include "team/training/gradient_replica.hpp"

#include <numeric>

#include "aggregation/loops.hpp"
#include "base/hash.hpp"
#include "base/wire.hpp"
#include "compression/residual.hpp"

namespace ringlet::team {

using namespace aggregation;

namespace {

std::vector<std::uint32_t> first_numbers(std::size_t count) {
  std::vector<std::uint32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

}  // namespace

GradientReplica::GradientReplica(std::span<const Tensor> gradients, AggregatorOptions options,
                                 std::shared_ptr<CodecChoice> choice)
    : order(first_numbers(gradients.size())),
      buckets(form_buckets(gradients, order, options.bucket_bytes)),
      inputs(make_buffers()),
      options_(std::move(options)),
      forms_(gradients.begin(), gradients.end()),
      choice_(std::move(choice)) {
  restart({.seed = options_.seed}, [](auto...) {});
  handed_states = states();
}

GradientReplica::Buffers GradientReplica::make_buffers() const {
  Buffers buffers;
  for (const Bundle& bucket : buckets) buffers.emplace_back(bucket.type, bucket.count);
  return buffers;
}

GradientReplica::States GradientReplica::states() const {
  States all(forms_.size());
  for (std::size_t index = 0; index < buckets.size(); ++index) {
    const std::vector<float> state = Residual::of(feedback_[index])->state();
    for (auto next = state.begin(); const Range& range : buckets[index].ranges) {
      all[range.tensor].resize(state_size(forms_[range.tensor]));
      next = std::ranges::copy_n(next, std::ssize(all[range.tensor]), all[range.tensor].begin()).in;
    }
  }
  return all;
}

/// `fill` gets each tensor's index, and its codec's state as zeros.
void GradientReplica::restart(AggregatorCounters from,
                              const std::function<void(std::size_t, std::span<float>)>& fill) {
  counters = {from.delivered, from.draws, from.seed};
  backlog_.clear();
  feedback_.clear();
  for (const Bundle& bucket : buckets) {
    Residual& memory = *Residual::of(
        feedback_.emplace_back(bucket.new_memory(forms_, options_.feedback, from.seed)));
    std::vector<float> state = memory.state();
    for (std::size_t at = 0; const Range& range : bucket.ranges) {
      const std::size_t size = state_size(forms_[range.tensor]);
      if (size > 0)
        fill(range.tensor, std::span(state).subspan(std::exchange(at, at + size), size));
    }
    memory.set_state(std::move(state));
  }
}

// The one piece is the counters, and the buckets' states.
std::size_t GradientReplica::piece_bytes(std::size_t /*piece*/) const {
  std::size_t bytes = sizeof counters;
  for (const Tensor& form : forms_) bytes += state_size(form) * sizeof(float);
  return bytes;
}

void GradientReplica::read_piece(std::size_t /*piece*/, char* bytes) const {
  std::memcpy(bytes, &counters, sizeof counters);
  auto* next = reinterpret_cast<std::byte*>(bytes + sizeof counters);
  for (const ErrorFeedback& memory : feedback_) {
    const std::vector<float> state = Residual::of(memory)->state();
    next = std::ranges::copy(std::as_bytes(std::span(state)), next).out;
  }
}

void GradientReplica::write_piece(std::size_t /*piece*/, const char* bytes) {
  const char* next = bytes + sizeof counters;
  restart(unpack<AggregatorCounters>({bytes, sizeof counters}), [&](std::size_t,
                                                                    std::span<float> state) {
    std::memcpy(state.data(), std::exchange(next, next + state.size_bytes()), state.size_bytes());
  });
}

void GradientReplica::install(std::span<const Tensor> arrays) {
  restart(struct_in<AggregatorCounters>(arrays, kSharedCounters), [&](std::size_t index,
                                                                      std::span<float> state) {
    const auto saved = std::ranges::find(arrays, kCodecState + forms_[index].name, &Tensor::name);
    if (saved != arrays.end()) read_elements(*saved, 0, state.size(), state.data());
  });
}

// The inputs stay as they are, since the round may be repeated.
const void* GradientReplica::weighted(std::size_t index, double weight) {
  if (weight == 0 || weight == 1) return (weight == 0 ? zeros : inputs)[index].at();
  with_value_type(buckets[index].type, [&]<class T>(T) {
    std::transform(inputs[index].at<T>(), inputs[index].at<T>(buckets[index].count),
                   sums_[index].at<T>(), [&](T value) { return value * static_cast<T>(weight); });
  });
  return sums_[index].at();
}

std::function<void()> GradientReplica::exchange(Communicator& column, std::span<const Work> works) {
  if (sums_.empty()) sums_ = make_buffers();
  for (std::size_t index = 0; index < buckets.size(); ++index) {
    Call call = buckets[index].sum_bucket(sums_[index].at(), feedback_[index],
                                          mix(mix(counters.seed, counters.draws), index));
    call.input = weighted(index, works[column.rank()].weight);
    call.algorithm = algorithm_of(options_.exchange);
    choice_->apply(column, call);
    requests_.push_back(column.start(call));
  }
  for (; summed_ < requests_.size(); ++summed_) requests_[summed_].wait();
  requests_.clear();
  double weight = 0;
  for (const Work& work : works) weight += work.weight;
  return [this, weight] { apply(weight); };
}

// The program will skip a step that is not finite, so the next must be as if it had not been.
void GradientReplica::apply(double weight) {
  const bool is_coded =
      std::ranges::any_of(buckets, [](const Bundle& one) { return is_lossy(one.codec); });
  bool counts = weight > 0;
  for (std::size_t index = 0; index < buckets.size(); ++index) {
    const Bundle& bucket = buckets[index];
    with_value_type(bucket.type, [&]<class T>(T zero) {
      if (weight == 0) return void(std::fill_n(sums_[index].at<T>(), bucket.count, zero));
      if (options_.op == Op::average)
        loops::divide(sums_[index].at<T>(), static_cast<T>(weight), bucket.count);
    });
    for (const Range& range : bucket.ranges)
      counts = counts && (!is_coded || stay_finite(forms_[range.tensor].type,
                                                   sums_[index].at(range.offset), range.count));
  }
  counts ? void(++counters.draws) : drop_change();
  summed_ = 0;
  ++counters.delivered;
  backlog_.push_back(std::exchange(sums_, {}));
  if (backlog_.size() <= kBacklog) return;
  sums_ = std::move(backlog_.front());
  backlog_.pop_front();
}

void GradientReplica::abandon() {
  if (requests_.empty()) return;
  try {
    for (; summed_ < requests_.size(); ++summed_) requests_[summed_].wait();
  } catch (const Error&) {  // This call changed no residual, nor did the later ones.
  }
  requests_.clear();
  drop_change();
}

void GradientReplica::drop_change() {
  while (summed_ > 0) feedback_[--summed_].undo();
}

std::uint64_t GradientReplica::hand_over(std::optional<std::uint64_t> programs_turn,
                                         bool is_in_step, bool /*is_whole*/) {
  if (sums_.empty()) sums_ = std::move(result);
  result.clear();
  handed_states = states();
  const std::uint64_t next = std::clamp(programs_turn.value_or(turn()), oldest_turn(), turn());
  while (oldest_turn() < next) backlog_.pop_front();
  if (!is_in_step || backlog_.empty()) return next;
  result = std::move(backlog_.front());
  backlog_.pop_front();
  return next + 1;
}

}  // namespace ringlet::team
