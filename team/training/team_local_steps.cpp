#include "team/training/team_local_steps.hpp"

#include "aggregation/loops.hpp"
#include "aggregation/state_file.hpp"
#include "base/hash.hpp"

namespace ringlet::team {

using namespace aggregation;
using Access = LocalOptions::Access;
using Controls = LocalOptions::Controls;

TeamLocalSteps::TeamLocalSteps(std::shared_ptr<Program> program, std::span<const Tensor> parameters,
                               const LocalOptions& options)
    : TeamCore(std::move(program), options.name, parameters, options.codec, options.part_bytes),
      schedule_(*this, options),
      replica_(std::make_shared<LocalReplica>(tensors_, schedule_, choice_)) {
  attach(replica_, schedule_.terms(), options.keep > 0);
}

void TeamLocalSteps::correct(std::span<const Tensor> gradients) {
  if (schedule_.options.controls == Controls::off) return;
  act([&] {
    const std::vector<std::size_t> indices = Schedule::indices_of(*this, gradients);
    const bool at_x =
        schedule_.options.controls == Controls::option_1 && own_.control != OwnCounters::known;
    if (at_x) own_.control = OwnCounters::coming;
    for (std::size_t i = 0; i < indices.size(); ++i) {
      const Tensor& gradient = gradients[i];
      if (at_x) replica_->outer().set_next_control(indices[i], gradient);
      with_value_type(gradient.type, [&]<class T>(T) {
        change_values<T>(
            gradient, 0, gradient.count(), [&](T* values, std::size_t at, std::size_t count) {
              loops::combine<T>(1, values, 1, replica_->corrections[indices[i]].at<T>(at), count);
            });
      });
    }
  });
}

void TeamLocalSteps::set_control(std::span<const Tensor> gradients) {
  act([&] { schedule_.set_control(*this, gradients, replica_->outer(), own_); });
}

bool TeamLocalSteps::step(double rate, std::optional<double> weight) {
  bool landed = true;
  act([&] {
    schedule_.check_step(*this, turn_, rate);
    if (weight && !(*weight >= 0 && *weight <= 1e100))
      refuse("a step's weight cannot be {}", *weight);
    has_stepped_ = true;
    meter_.count_gradient();
    if (!is_active_ || kept_) return fall_in();
    own_.count_step(rate, schedule_.fragments.size());
    for (std::optional<double>& sum : weights_) {
      if (weight) sum = sum.value_or(0) + *weight;
    }
    landed = advance();
  });
  return landed;
}

void TeamLocalSteps::synchronise() {
  act([&] {
    has_stepped_ = true;
    if (!is_active_) return fall_in();
    own_.timing.forced = schedule_.fragments.size() + own_.timing.launched;
    advance();
  });
}

/// Undoes the step, which has shown that the program is ready. A member that is out of step with
/// the others waits for their round to end.
void TeamLocalSteps::fall_in() {
  take_registered({});
  if (is_active_) {
    for (const Fragment& fragment : schedule_.fragments) land(fragment, 1);
    own_.control = OwnCounters::unknown;
    return;
  }
  program_->send({Wish::admission, true});
  take(await_answer());
}

bool TeamLocalSteps::advance() {
  bool landed = false;
  while (is_active_ && schedule_.is_due(turn_, own_.timing)) {
    if (!own_.timing.launched) launch();
    if (schedule_.may_overlap(turn_, own_.timing)) return landed;
    take(await_answer());
    landed = true;
  }
  meter_.enter(own_.unsent > 0 ? State::collecting : State::idle);
  return landed;
}

void TeamLocalSteps::launch() {
  meter_.enter(State::aggregating);
  launched_at_ = Clock::now();
  own_.timing = {.launched = 1, .forced = own_.timing.forced};
  const std::optional<double> weight =
      std::exchange(weights_[turn_ % weights_.size()], std::nullopt);
  Query query{Wish::round,
              true,
              {own_.rate_sum, own_.drawn && own_.unsent > 0, weight.value_or(0)},
              {},
              weight.has_value()};
  if (query.work.takes_part) fill_mirror(schedule_.fragment(turn_));
  if (gives_brief_) query.brief = program_->registered.capture(turn_, true, true)->bytes.view();
  program_->send(std::move(query));
}

void TeamLocalSteps::take(const Answer& answer) {
  meter_.enter(State::broadcasting);
  if (answer.kind == Answer::Kind::round) {
    const bool went_on = own_.timing.steps > 0 && own_.drawn;
    land(schedule_.fragment(turn_), went_on ? schedule_.options.blend : 1);
    meter_.count_round(launched_at_);
    own_.count_landing(went_on);
    turn_ = answer.turn;
    if (turn_ % schedule_.fragments.size() == 0) draw();
  } else {
    take_registered(answer);  // First, since that may hold the parameters too.
    take_state(answer);
  }
  gives_brief_ = answer.wants_brief;
  meter_.enter(State::idle);
  finish(answer, turn_);
}

void TeamLocalSteps::take_state(const Answer& answer) {
  for (const Fragment& fragment : schedule_.fragments) land(fragment, 1);
  turn_ = answer.turn;
  is_active_ = answer.is_active;
  own_ = {};
  weights_.assign(schedule_.fragments.size(), std::nullopt);
  draw();
}

void TeamLocalSteps::draw() {
  const auto [members, rank] = program_->roster();
  own_.drawn = schedule_.is_drawn(replica_->handed, rank, static_cast<int>(members.size()));
}

void TeamLocalSteps::fill_mirror(const Fragment& fragment) {
  for_each_range(fragment, [&](const Range& range) {
    const Tensor y = reach(tensors_[range.tensor], schedule_.options, Access::read);
    read_elements(y, range.first, range.count,
                  static_cast<std::byte*>(replica_->mirror[range.tensor].data) +
                      range.first * size_of(y.type));
  });
}

void TeamLocalSteps::land(const Fragment& fragment, double share) {
  for_each_range(fragment, [&](const Range& range) {
    const Tensor& x = replica_->mirror[range.tensor];
    const bool is_whole = share == 1 && range.count == x.count();
    const Tensor y = reach(tensors_[range.tensor], schedule_.options,
                           is_whole ? Access::overwrite : Access::change);
    if (share == 1)
      return write_elements(y, range.first, range.count,
                            static_cast<std::byte*>(x.data) + range.first * size_of(x.type));
    with_value_type(x.type, [&]<class T>(T) {
      std::vector<T> target(range.count);
      read_values(x, range.first, range.count, target.data());
      change_values<T>(y, range.first, range.count, [&](T* values, auto at, auto count) {
        loops::approach<T>(values, share, &target[at - range.first], count);
      });
    });
  });
}

void TeamLocalSteps::visit_state(std::uint64_t /*turn*/,
                                 const std::function<void(std::span<const Tensor>)>& visit) {
  const std::lock_guard lock(replica_->mutex);
  std::vector<Tensor> arrays = replica_->outer().list();
  std::erase_if(arrays, [](const Tensor& array) { return array.name.starts_with(kParameters); });
  for (const Tensor& y : schedule_.options.borrow ? std::span<Tensor>() : tensors_)
    arrays.push_back({kParameters + y.name, y.data, y.type, y.shape, y.strides});
  OwnCounters own = own_;
  own.timing = {.steps = own.timing.steps};
  Position nowhere;
  arrays.insert(arrays.end(), {view_of(kSharedCounters, replica_->counters),
                               view_of(kOwnCounters, own), view_of(kPosition, nowhere)});
  visit(arrays);
}

std::uint64_t TeamLocalSteps::check(std::span<const Tensor> saved) const {
  schedule_.check_saved(*this, saved);
  const auto counters = struct_in<SharedCounters>(saved, kSharedCounters);
  return counters.turns + (counters.parts == schedule_.fragment(counters.turns).size() ? 1 : 0);
}

// With half a replica, the parameters are the best that it has.
Offer TeamLocalSteps::offer_own(std::uint64_t latest) {
  if (const std::shared_ptr<Copies> copies = copy_state(turn_);
      copies && check(copies->arrays) <= latest)
    return offer_of(copies->arrays, copies);
  for (const Fragment& fragment : schedule_.fragments) fill_mirror(fragment);
  const auto counters = std::make_shared<SharedCounters>(schedule_.first_counters());
  counters->turns = turn_ <= latest ? turn_ : 0;
  Offer offer{counters->turns, counters->seed, {view_of(kSharedCounters, *counters)}, counters};
  for (const Tensor& tensor : replica_->mirror) offer.digest = mix(offer.digest, digest_of(tensor));
  return offer;
}

}  // namespace ringlet::team
