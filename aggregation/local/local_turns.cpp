// The turns of the local steps: when they are due, and their calls.
#include "aggregation/local/local_steps.hpp"
#include "base/hash.hpp"

namespace ringlet::aggregation {

/// Launches and lands all that is due. True if the parameters changed.
bool LocalCore::advance() {
  OwnCounters::Timing& timing = own_.timing;
  bool landed = false;
  while (schedule_.is_due(shared_.turns, timing)) {
    if (!timing.launched) timing = {.launched = 1, .forced = timing.forced};
    meter_.enter(State::aggregating);
    const Clock::time_point start = Clock::now();
    if (schedule_.may_overlap(shared_.turns, timing)) {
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
    turn->agenda = {{own_.rate_sum, own_.drawn && own_.unsent > 0},
                    schedule_.warms_up(shared_.turns)};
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
    transfer.request = communicator_.start(outer_.calls_for(communicator_, transfer.parcels, seed));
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

/// Packs ahead until the given number of parts are ready, or none are left.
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
  agenda.take_in(turn_->works, options_.controls);
}

// While a part is on the links, the one before it is applied and the one after it is packed.
void LocalCore::apply_parts() {
  while (shared_.parts < fragment().size()) {
    run_agreed(communicator_, [&] {
      launch();
      pack_ahead(2);
      hear_of_work();
      turn_->transfers.front().request.wait();
      if (turn_->agenda.participants > 0)
        std::ranges::for_each(turn_->transfers.front().parcels, &Parcel::unpack);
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
  const bool went_on = own_.timing.steps > 0 && own_.drawn;
  for (const Part& part : fragment()) {
    for (const Bundle& bundle : part) outer_.land(bundle, went_on ? options_.blend : 1);
  }
  count_round(turn_ ? turn_->began : Clock::now());
  turn_.reset();

  ++shared_.turns;
  shared_.parts = 0;
  own_.count_landing(went_on);
  if (shared_.turns % schedule_.fragments.size() == 0) draw();
}

void LocalCore::draw() {
  own_.drawn = schedule_.is_drawn(shared_, communicator_.rank(), communicator_.size());
}

}  // namespace ringlet::aggregation
