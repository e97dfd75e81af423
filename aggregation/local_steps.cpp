// The local steps as their caller and a meeting see them.
#include "aggregation/local_steps.hpp"

#include <cmath>

namespace ringlet::aggregation {

LocalCore::LocalCore(Communicator& communicator, std::span<const Tensor> parameters,
                     const LocalOptions& options)
    : Core(options.name, parameters, options.codec), options_(options), outer_(tensors_, options_) {
  if (Claims claims; !options.borrow) {
    for (const Tensor& tensor : tensors_) {
      check_data(tensor);
      claim(claims, tensor.name, tensor);
    }
  }
  check_options();
  fragments_ = form_fragments(tensors_, options.fragments, options.part_bytes);
  if (std::ssize(fragments_) < options.fragments) refuse("there are fewer elements than fragments");
  join(communicator);
}

void LocalCore::check_calls(Communicator& communicator) {
  for (const Tensor& tensor : tensors_)
    communicator.algorithm_for(Bundle(tensor).sum(nullptr, nullptr, 0));
}

void LocalCore::check_options() const {
  const LocalOptions& o = options_;
  const auto expect = [&](bool holds, std::string_view rule, auto value) {
    if (!holds) refuse("{}, not {}", rule, value);
  };
  expect(o.local_steps >= 1, "local_steps must be 1 or more", o.local_steps);
  expect(o.outer_lr > 0 && std::isfinite(o.outer_lr), "outer_lr must be above 0", o.outer_lr);
  expect(o.outer_momentum >= 0 && o.outer_momentum < 1,
         "outer_momentum must be at least 0 and below 1", o.outer_momentum);
  expect(o.participation > 0 && o.participation <= 1, "participation must be above 0 and up to 1",
         o.participation);
  expect(o.fragments >= 1 && o.fragments <= o.local_steps,
         "fragments must be from 1 to local_steps", o.fragments);
  expect(o.overlap >= 0 && o.overlap <= o.local_steps / o.fragments,
         "overlap must be from 0 to local_steps / fragments", o.overlap);
  expect(o.blend > 0 && o.blend <= 1, "blend must be above 0 and up to 1", o.blend);
  expect(o.part_bytes >= sizeof(double), "part_bytes must be 8 or more", o.part_bytes);
  if (o.controls > LocalOptions::Controls::option_2) refuse("SCAFFOLD's options are 1 and 2");
  if (o.controls != LocalOptions::Controls::off && (o.fragments > 1 || o.overlap > 0))
    refuse("control variates need each round to begin at x, so without fragments or overlap");
}

Terms LocalCore::terms() const {
  return {{"outer_lr", fmt::to_string(options_.outer_lr)},
          {"outer_momentum", fmt::to_string(options_.outer_momentum)},
          {"the control variates' option", fmt::to_string(static_cast<int>(options_.controls))},
          {"warmup_steps", fmt::to_string(options_.warmup_steps)},
          {"max_rounds", fmt::to_string(options_.max_rounds)},
          {"participation", fmt::to_string(options_.participation)},
          {"fragments", fmt::to_string(options_.fragments)},
          {"overlap", fmt::to_string(options_.overlap)},
          {"part_bytes", fmt::to_string(options_.part_bytes)},
          {"feedback", fmt::to_string(options_.feedback)}};
}

std::vector<std::size_t> LocalCore::indices_of(std::span<const Tensor> gradients) const {
  std::vector<std::size_t> indices;
  for (const Tensor& gradient : gradients) {
    const Tensor& parameter = tensors_[indices.emplace_back(index_of(gradient.name))];
    check_tensor(gradient);
    check_data(gradient);
    if (gradient.shape != parameter.shape ||
        value_type(gradient.type) != value_type(parameter.type))
      refuse("\"{}\" is {}, but its gradient {}", gradient.name, form_of(parameter),
             form_of(gradient));
  }
  return indices;
}

void LocalCore::correct(std::span<const Tensor> gradients) {
  if (options_.controls == LocalOptions::Controls::off) return;
  act([&] {
    const std::vector<std::size_t> indices = indices_of(gradients);
    const bool at_x =
        options_.controls == LocalOptions::Controls::option_1 && own_.control != known;
    if (at_x) own_.control = coming;
    for (std::size_t i = 0; i < indices.size(); ++i) {
      if (at_x) outer_.set_next_control(indices[i], gradients[i]);
      outer_.correct(indices[i], gradients[i]);
    }
  });
}

void LocalCore::set_control(std::span<const Tensor> gradients) {
  act([&] {
    if (options_.controls != LocalOptions::Controls::option_1)
      refuse("set_control is for SCAFFOLD's option I");
    const std::vector<std::size_t> indices = indices_of(gradients);
    for (std::size_t i = 0; i < indices.size(); ++i)
      outer_.set_next_control(indices[i], gradients[i]);
    own_.control = known;
  });
}

bool LocalCore::step(double rate) {
  bool landed = false;
  act([&] {
    if (!(rate >= 0) || std::isinf(rate)) refuse("a step size cannot be {}", rate);
    if (finished()) refuse("its {} rounds are over", options_.max_rounds);
    ++own_.timing.steps;
    own_.unsent = fragments_.size();
    own_.rate_sum += rate;
    if (own_.control == coming) own_.control = known;
    meter_.count_gradient();
    landed = advance();
  });
  return landed;
}

void LocalCore::synchronise() {
  act([&] {
    own_.timing.forced = fragments_.size() + own_.timing.launched;
    advance();
  });
}

void LocalCore::reset() {
  shared_ = {
      .seed = options_.seed, .fragments = fragments_.size(), .part_bytes = options_.part_bytes};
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

Core::Progress LocalCore::check(std::span<const Tensor> saved) const {
  const auto shared = struct_in<SharedCounters>(saved, kSharedCounters);
  const auto own = struct_in<OwnCounters>(saved, kOwnCounters);
  if (shared.fragments != shared_.fragments || shared.part_bytes != shared_.part_bytes) {
    refuse("the state was saved with fragments = {} and part_bytes = {}", shared.fragments,
           shared.part_bytes);
  }
  if (shared.parts > fragments_[shared.turns % fragments_.size()].size() ||
      own.timing.launched > 1 || own.timing.forced > fragments_.size() + 1 || !(own.rate_sum >= 0))
    refuse("the saved counters are damaged");
  return {shared.turns, shared.parts};
}

void LocalCore::resume(const Meeting& meeting) {
  if (!meeting.new_members) return;
  Timing timing = own_.timing;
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
