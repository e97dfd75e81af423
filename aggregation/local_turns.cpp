// The turns of the local steps: when they are due, and their calls.
#include <cmath>

#include "aggregation/local_steps.hpp"
#include "base/hash.hpp"

namespace ringlet::aggregation {

/// The turns are spread evenly over a round's steps.
std::uint64_t LocalCore::steps_before_turn() const {
  const std::uint64_t steps = warming_up() ? 1 : options_.local_steps;
  const std::uint64_t count = fragments_.size();
  const auto steps_for = [&](std::uint64_t turns) { return (turns * steps + count - 1) / count; };
  const std::uint64_t turn = shared_.turns % count;
  return steps_for(turn + 1) - steps_for(turn);
}

/// Launches and lands all that is due. True if the parameters changed.
bool LocalCore::advance() {
  Timing& timing = own_.timing;
  bool landed = false;
  while (timing.launched || timing.forced > 0 ||
         (!finished() && timing.steps >= steps_before_turn())) {
    if (!timing.launched) timing = {.launched = 1, .forced = timing.forced};
    meter_.enter(State::aggregating);
    const Clock::time_point start = Clock::now();
    const auto overlap = static_cast<std::uint64_t>(options_.overlap);
    if (timing.forced == 0 && !warming_up() && timing.steps < overlap) {
      launch_quietly();
      meter_.count_wait(seconds_since(start));  // Packing holds training up too.
      return landed;
    }
    apply_parts();
    land();
    meter_.count_wait(seconds_since(start));
    landed = true;
  }
  meter_.enter(own_.unsent > 0 ? State::collecting : State::idle);
  return landed;
}

/// Starts what has not been started: with overlap the whole turn, and else its next part.
void LocalCore::launch() {
  if (shared_.parts == fragment().size()) return;
  if (!turn_) {
    auto turn = std::make_unique<Turn>();
    turn->agenda = {{own_.rate_sum, own_.drawn && own_.unsent > 0}, warming_up()};
    turn->works.assign(communicator_.size(), turn->agenda.own);
    turn->works_request = communicator_.start(all_gather(
        &turn->works[communicator_.rank()], turn->works.data(), sizeof(Work), DataType::byte));
    turn_ = std::move(turn);
  }
  if (options_.overlap == 0) hear_of_work();
  const bool idle = options_.overlap == 0 && turn_->agenda.participants == 0;
  const std::size_t parts = options_.overlap > 0 ? fragment().size() - shared_.parts : 1;

  for (std::size_t position = 0; position < parts; ++position) {
    pack_ahead(position + 1);
    Transfer& transfer = turn_->transfers[position];
    if (transfer.started || idle) continue;
    const std::uint64_t seed = mix(mix(shared_.seed, shared_.turns), shared_.parts + position);
    std::vector<Call> calls;
    for (Parcel& parcel : transfer.parcels) {
      const auto add = [&](const Values& values, ErrorFeedback* dropped) {
        if (values)
          calls.push_back(parcel.bundle->sum(values.at(), dropped, mix(seed, calls.size())));
      };
      add(parcel.drift, options_.feedback ? &parcel.drift_dropped : nullptr);
      add(parcel.change, &parcel.change_dropped);
    }
    transfer.request = communicator_.start(calls);
    transfer.started = true;
  }
}

/// A failure must be voted on, which the next launch inside apply_parts sees to.
void LocalCore::launch_quietly() {
  try {
    launch();
  } catch (const Error&) {
  }
}

/// Has the next so many parts packed, if there are as many.
void LocalCore::pack_ahead(std::size_t parts) {
  auto& transfers = turn_->transfers;
  while (transfers.size() < std::min(parts, fragment().size() - shared_.parts)) {
    const Part& part = fragment()[shared_.parts + transfers.size()];
    Transfer& transfer = transfers.emplace_back();
    for (const Bundle& bundle : part)
      transfer.parcels.push_back(outer_.pack(bundle, turn_->agenda));
  }
}

void LocalCore::hear_of_work() {
  Agenda& agenda = turn_->agenda;
  if (agenda.ranks > 0) return;
  turn_->works_request.wait();
  agenda.ranks = communicator_.size();
  std::erase_if(turn_->works, [](const Work& work) { return !work.takes_part; });
  agenda.participants = static_cast<int>(turn_->works.size());
  if (options_.controls != LocalOptions::Controls::option_2 || turn_->works.empty()) return;
  const auto [least, most] = std::ranges::minmax(turn_->works, {}, &Work::rate_sum);
  if (least.rate_sum == most.rate_sum) agenda.common_rate_sum = most.rate_sum;
}

// While a part is on the links, the one before it is applied and the one after it is packed.
void LocalCore::apply_parts() {
  while (shared_.parts < fragment().size()) {
    run_agreed(communicator_, [&] {
      launch();
      pack_ahead(2);
      hear_of_work();
      turn_->transfers.front().request.wait();
    });
    const Transfer done = std::move(turn_->transfers.front());
    turn_->transfers.pop_front();
    ++shared_.parts;
    launch_quietly();
    if (turn_->agenda.participants == 0) continue;
    for (const Parcel& parcel : done.parcels) outer_.apply(parcel, turn_->agenda);
  }
}

void LocalCore::land() {
  meter_.enter(State::broadcasting);
  Timing& timing = own_.timing;
  const bool went_on = timing.steps > 0 && own_.drawn;
  for (const Part& part : fragment()) {
    for (const Bundle& bundle : part) outer_.land(bundle, went_on ? options_.blend : 1);
  }
  count_round(turn_ ? turn_->began : Clock::now());
  turn_.reset();

  ++shared_.turns;
  shared_.parts = 0;
  timing.launched = 0;
  if (timing.forced > 0) --timing.forced;
  if (!went_on && own_.unsent > 0) --own_.unsent;
  own_.rate_sum = 0;
  own_.control = unknown;
  if (shared_.turns % fragments_.size() == 0) draw();
}

/// The ranks with the lowest tickets take part.
void LocalCore::draw() {
  own_.drawn = 1;
  if (warming_up() || options_.participation == 1) return;
  const auto ticket = [&](int rank) { return mix(mix(~shared_.seed, rounds()), rank); };
  int lower = 0;
  for (int rank = 0; rank < communicator_.size(); ++rank)
    lower += ticket(rank) < ticket(communicator_.rank()) ? 1 : 0;
  own_.drawn = lower < std::max(1L, std::lround(options_.participation * communicator_.size()));
}

}  // namespace ringlet::aggregation
