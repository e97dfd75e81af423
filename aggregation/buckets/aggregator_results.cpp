// How the aggregator's rounds end.
#include "aggregation/buckets/aggregator.hpp"
#include "aggregation/loops.hpp"

namespace ringlet::aggregation {
namespace {

// The adaptive bound rises when ranks wait this share of their time, and falls after a calm spell.
constexpr double kTolerableWaiting = 0.1;
constexpr std::uint64_t kCalmRounds = 32;

}  // namespace

void AggregatorCore::summarise(Round& round) {
  if (round.summarised) return;
  if (round.failure) throw Error(*round.failure);
  round.notes_request.wait();
  for (std::int64_t rank = std::ssize(round.notes); rank-- > 0;) {
    const Note& note = round.notes[rank];
    if (note.weight != 0 && !is_usable(note.weight)) round.summary.refused = rank + 1;
    round.summary.weight += note.weight;
    round.summary.waiting += note.waiting / static_cast<double>(round.notes.size());
  }
  round.summarised = true;
}

void AggregatorCore::settle(Round& round, std::size_t bucket) {
  summarise(round);
  Flight& flight = round.flights[bucket];
  if (flight.settled) return;
  if (round.failure) throw Error(*round.failure);
  flight.request.wait();
  flight.settled = true;
  const Bundle& bundle = buckets_[bucket];
  if (options_.op == Op::average && !bundle.is_narrow() && !is_refused(round.summary)) {
    with_value_type(bundle.type, [&]<class T>(T) {
      loops::divide(static_cast<T*>(flight.values), static_cast<T>(round.summary.weight),
                    bundle.count);
    });
  }
  const auto is_coded = [](const Bundle& other) { return is_lossy(other.codec); };
  if (held_ > 0 || std::ranges::none_of(buckets_, is_coded)) return;
  for (const Range& range : bundle.ranges) {
    const void* values = bundle.at(flight.values, range.offset);
    round.finite =
        round.finite &&
        (bundle.is_narrow() ? are_finite(bundle.type, values, range.count)
                            : stay_finite(tensors_[range.tensor].type, values, range.count));
  }
}

void AggregatorCore::settle_oldest(std::size_t rounds) {
  for (Round& round : std::span(rounds_).first(rounds)) {
    for (std::size_t bucket = 0; bucket < buckets_.size(); ++bucket) settle(round, bucket);
  }
}

bool AggregatorCore::is_refused(const Summary& summary) const {
  return summary.refused != 0 || (options_.op == Op::average && summary.weight == 0);
}

void AggregatorCore::write(Round& round, std::size_t bucket) {
  Flight& flight = round.flights[bucket];
  if (std::exchange(flight.written, true)) return;
  const Bundle& bundle = buckets_[bucket];
  for (const Range& range : bundle.ranges) {
    (bundle.is_narrow() ? write_elements : write_values)(tensors_[range.tensor], 0, range.count,
                                                         bundle.at(flight.values, range.offset));
  }
}

void AggregatorCore::write_sum(std::span<Round> rounds) {
  for (std::size_t bucket = 0; bucket < buckets_.size(); ++bucket) {
    const Bundle& bundle = buckets_[bucket];
    with_value_type(bundle.type, [&]<class T>(T zero) {
      if (rounds.empty()) {
        for (const Range& range : bundle.ranges) {
          change_values<T>(tensors_[range.tensor], 0, range.count,
                           [&](T* values, auto, auto count) { std::fill_n(values, count, zero); });
        }
        return;
      }
      for (const Round& later : rounds.subspan(1)) {
        loops::combine<T>(1, static_cast<T*>(rounds.front().flights[bucket].values), 1,
                          static_cast<T*>(later.flights[bucket].values), bundle.count);
      }
      write(rounds.front(), bucket);
    });
  }
}

void AggregatorCore::discard(std::size_t position) {
  const auto round = rounds_.begin() + static_cast<std::ptrdiff_t>(position);
  const auto rank = static_cast<int>(round->summary.refused - 1);
  if (held_ == 0) take_back(*round);
  std::rotate(round, round + 1, rounds_.end());
  meter_.enter(--counters_.pending > 0 ? State::aggregating : State::idle);
  if (rank < 0) refuse("no rank has any weight, so there is no average");
  refuse("the weight of rank {} is neither 0 nor a number from 1e-37 to 1e29", rank);
}

int AggregatorCore::hand_over(std::size_t rounds) {
  const Clock::time_point start = Clock::now();
  if (options_.agree && rounds > 0) {
    run_agreed(communicator_, [&] { settle_oldest(rounds); });
  } else {
    settle_oldest(rounds);
  }
  const double waited = seconds_since(start);
  meter_.count_wait(waited);
  const bool adapts = options_.mode == AggregatorOptions::Mode::adaptive;
  if (adapts) note_.waiting = waited / std::max(seconds_since(last_hand_over_), 1e-9);
  last_hand_over_ = Clock::now();

  const std::span due = std::span(rounds_).first(rounds);
  for (std::size_t position = 0; position < rounds; ++position) {
    if (is_refused(due[position].summary)) discard(position);
  }
  meter_.enter(State::broadcasting);
  write_sum(due);
  for (Round& round : due) {
    // The caller will skip a step that is not finite, so the next must be as if it had not been.
    round.finite ? void(++counters_.draws) : take_back(round);
    round.has_counted = round.finite;
    if (adapts) adapt(round.summary);
    count_round(round.began);
  }
  std::rotate(rounds_.begin(), rounds_.begin() + std::ssize(due), rounds_.end());
  counters_.delivered += rounds;
  counters_.pending -= rounds;
  meter_.enter(counters_.pending > 0 ? State::aggregating : State::idle);
  return static_cast<int>(rounds);
}

void AggregatorCore::adapt(const Summary& summary) {
  if (summary.bound != counters_.bound) return;  // It says nothing of the present bound.
  if (summary.waiting > kTolerableWaiting) {
    counters_.calm = 0;
    if (counters_.bound < held_) ++counters_.bound;
  } else if (++counters_.calm >= kCalmRounds) {
    counters_.calm = 0;
    if (counters_.bound > 0) --counters_.bound;
  }
}

/// Puts the residuals back as they were before the latest round.
void AggregatorCore::take_back(Round& round) {
  for (std::size_t bucket = 0; bucket < round.started; ++bucket) {
    try {
      round.flights[bucket].request.wait();
    } catch (const Error&) {
      return;  // This call changed nothing, nor did the later ones.
    }
    feedback_[bucket].undo();
  }
}

}  // namespace ringlet::aggregation
