// The local steps' public calls, and their part in a meeting.
#include "aggregation/local/local_steps.hpp"

namespace ringlet::aggregation {

LocalCore::LocalCore(Communicator& communicator, std::span<const Tensor> parameters,
                     const LocalOptions& options)
    : CommunicatorCore(options.name, parameters, options.codec, options.part_bytes),
      schedule_(*this, options),
      outer_(tensors_, options_, choice_) {
  join(communicator);
}

void LocalCore::check_calls(Communicator& communicator) {
  ErrorFeedback feedback;
  for (const Tensor& tensor : tensors_) {
    const Bundle bundle(tensor);
    Call call = bundle.sum(nullptr, options_.feedback ? &feedback : nullptr, 0);
    if (options_.keep > 0) call.codec = "blocktopk", call.type = DataType::f32;
    choice_->apply(communicator, call);
    communicator.algorithm_for(call);
  }
}

void LocalCore::correct(std::span<const Tensor> gradients) {
  if (options_.controls == LocalOptions::Controls::off) return;
  act([&] {
    const std::vector<std::size_t> indices = Schedule::indices_of(*this, gradients);
    const bool at_x =
        options_.controls == LocalOptions::Controls::option_1 && own_.control != OwnCounters::known;
    if (at_x) own_.control = OwnCounters::coming;
    for (std::size_t i = 0; i < indices.size(); ++i) {
      if (at_x) outer_.set_next_control(indices[i], gradients[i]);
      outer_.correct(indices[i], gradients[i]);
    }
  });
}

void LocalCore::set_control(std::span<const Tensor> gradients) {
  act([&] { schedule_.set_control(*this, gradients, outer_, own_); });
}

bool LocalCore::step(double rate, std::optional<double> weight) {
  bool landed = false;
  act([&] {
    schedule_.check_step(*this, shared_.turns, rate);
    if (weight) refuse("steps have weights only on a team, from ringlet.join()");
    own_.count_step(rate, schedule_.fragments.size());
    meter_.count_gradient();
    landed = advance();
  });
  return landed;
}

void LocalCore::synchronise() {
  act([&] {
    own_.timing.forced = schedule_.fragments.size() + own_.timing.launched;
    advance();
  });
}

void LocalCore::reset() {
  shared_ = schedule_.first_counters();
  own_ = {};
  outer_.reset();
}

// x is hidden from training until the turn lands, so applying it early changes nothing.
void LocalCore::settle(bool /*agreed*/) {
  if (own_.timing.launched) apply_parts();
}

std::vector<Tensor> LocalCore::list() {
  std::vector<Tensor> arrays = outer_.list();
  arrays.push_back(view_of(kSharedCounters, shared_));
  arrays.push_back(view_of(kOwnCounters, own_));
  return arrays;
}

CommunicatorCore::Progress LocalCore::check(std::span<const Tensor> saved) const {
  schedule_.check_saved(*this, saved);
  const auto shared = struct_in<SharedCounters>(saved, kSharedCounters);
  return {shared.turns, shared.parts};
}

void LocalCore::resume(const Meeting& meeting) {
  if (!meeting.new_members) return;
  OwnCounters::Timing timing = own_.timing;
  copy_from_rank(communicator_, meeting.leader, std::span(&timing, 1));
  if (meeting.behind) {
    own_ = {timing};
    outer_.adopt();
    draw();
  }
  if (options_.controls == LocalOptions::Controls::off) return;
  const auto holders =
      static_cast<int>(std::ranges::count(gather_all<char>(communicator_, meeting.behind), 0));
  if (holders == 0) return;  // The run is only beginning.
  for (const Part& part : fragment()) {
    for (const Bundle& bundle : part) {
      outer_.centre_controls(bundle, !meeting.behind, holders, [&](void* values) {
        communicator_.run(allreduce(values, values, bundle.count, bundle.type));
      });
    }
  }
}

}  // namespace ringlet::aggregation
