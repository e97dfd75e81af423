#include "aggregation/local/schedule.hpp"

#include <cmath>

#include "base/hash.hpp"
#include "compression/registry.hpp"

namespace ringlet::aggregation {

void OwnCounters::count_step(double rate, std::size_t fragments) {
  ++timing.steps;
  unsent = fragments;
  rate_sum += rate;
  if (control == coming) control = known;
}

void OwnCounters::count_landing(bool went_on) {
  timing.launched = 0;
  if (timing.forced > 0) --timing.forced;
  if (!went_on && unsent > 0) --unsent;
  rate_sum = 0;
  control = unknown;
}

Schedule::Schedule(const Core& core, LocalOptions given) : options(std::move(given)) {
  if (Claims claims; !options.borrow) {
    for (const Tensor& tensor : core.tensors()) {
      check_data(tensor);
      claim(claims, tensor.name, tensor);
    }
  }
  check_options(core);
  fragments = form_fragments(core.tensors(), options.fragments, options.part_bytes);
  if (std::ssize(fragments) < options.fragments)
    core.refuse("there are fewer elements than fragments");
}

void Schedule::check_options(const Core& core) const {
  const LocalOptions& o = options;
  const auto expect = [&](bool holds, std::string_view rule, auto value) {
    if (!holds) core.refuse("{}, not {}", rule, value);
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
  expect(o.keep >= 0 && o.keep <= 1024, "keep must be from 0 to 1024", o.keep);
  expect(o.error_decay >= 0 && o.error_decay <= 1, "error_decay must be from 0 to 1",
         o.error_decay);
  for (const Tensor& tensor : core.tensors()) {
    if (const Compression& codec = compression_named(tensor.codec); codec.for_tensors != nullptr)
      codec.refuse_outside_aggregation();
    if (o.keep > 0 && (!tensor.codec.empty() || o.outer_momentum > 0 ||
                       o.controls != LocalOptions::Controls::off))
      core.refuse("SparseLoCo takes no codec, outer momentum or control variates");
  }
  if (o.controls > LocalOptions::Controls::option_2) core.refuse("SCAFFOLD's options are 1 and 2");
  if (o.controls != LocalOptions::Controls::off && (o.fragments > 1 || o.overlap > 0))
    core.refuse("control variates need each round to begin at x, so without fragments or overlap");
}

Terms Schedule::terms() const {
  return {{"outer_lr", fmt::to_string(options.outer_lr)},
          {"outer_momentum", fmt::to_string(options.outer_momentum)},
          {"the control variates' option", fmt::to_string(static_cast<int>(options.controls))},
          {"warmup_steps", fmt::to_string(options.warmup_steps)},
          {"max_rounds", fmt::to_string(options.max_rounds)},
          {"participation", fmt::to_string(options.participation)},
          {"fragments", fmt::to_string(options.fragments)},
          {"overlap", fmt::to_string(options.overlap)},
          {"part_bytes", fmt::to_string(options.part_bytes)},
          {"keep", fmt::to_string(options.keep)},
          {"error_decay", fmt::to_string(options.error_decay)},
          {"feedback", fmt::to_string(options.feedback)}};
}

std::vector<std::size_t> Schedule::indices_of(const Core& core, std::span<const Tensor> gradients) {
  std::vector<std::size_t> indices;
  for (const Tensor& gradient : gradients) {
    const Tensor& parameter = core.tensors()[indices.emplace_back(core.index_of(gradient.name))];
    core.check_tensor(gradient);
    check_data(gradient);
    if (gradient.shape != parameter.shape ||
        value_type(gradient.type) != value_type(parameter.type))
      core.refuse("\"{}\" is {}, but its gradient {}", gradient.name, form_of(parameter),
                  form_of(gradient));
  }
  return indices;
}

void Schedule::check_step(const Core& core, std::uint64_t turns, double rate) const {
  if (!(rate >= 0) || std::isinf(rate)) core.refuse("a step size cannot be {}", rate);
  if (is_over(turns)) core.refuse("its {} rounds are over", options.max_rounds);
}

void Schedule::set_control(const Core& core, std::span<const Tensor> gradients, Outer& outer,
                           OwnCounters& own) const {
  if (options.controls != LocalOptions::Controls::option_1)
    core.refuse("set_control is for SCAFFOLD's option I");
  const std::vector<std::size_t> indices = indices_of(core, gradients);
  for (std::size_t i = 0; i < indices.size(); ++i) outer.set_next_control(indices[i], gradients[i]);
  own.control = OwnCounters::known;
}

SharedCounters Schedule::first_counters() const {
  return {.seed = options.seed, .fragments = fragments.size(), .part_bytes = options.part_bytes};
}

void Schedule::check_saved(const Core& core, std::span<const Tensor> saved) const {
  const auto shared = struct_in<SharedCounters>(saved, kSharedCounters);
  const auto own = struct_in<OwnCounters>(saved, kOwnCounters);
  if (shared.fragments != fragments.size() || shared.part_bytes != options.part_bytes) {
    core.refuse("the state was saved with fragments = {} and part_bytes = {}", shared.fragments,
                shared.part_bytes);
  }
  if (shared.parts > fragment(shared.turns).size() || own.timing.launched > 1 ||
      own.timing.forced > fragments.size() + 1 || !(own.rate_sum >= 0))
    core.refuse("the saved counters are damaged");
}

// The turns are spread evenly over a round's steps.
bool Schedule::is_due(std::uint64_t turns, const OwnCounters::Timing& timing) const {
  if (timing.launched || timing.forced > 0) return true;
  const std::uint64_t steps = warms_up(turns) ? 1 : options.local_steps;
  const std::uint64_t count = fragments.size();
  const auto steps_for = [&](std::uint64_t turn) { return (turn * steps + count - 1) / count; };
  return !is_over(turns) && timing.steps >= steps_for(turns % count + 1) - steps_for(turns % count);
}

bool Schedule::may_overlap(std::uint64_t turns, const OwnCounters::Timing& timing) const {
  return timing.forced == 0 && !warms_up(turns) &&
         timing.steps < static_cast<std::uint64_t>(options.overlap);
}

// The ranks with the lowest tickets take part.
bool Schedule::is_drawn(const SharedCounters& shared, int rank, int size) const {
  if (warms_up(shared.turns) || options.participation == 1) return true;
  const auto ticket = [&](int of) { return mix(mix(~shared.seed, rounds(shared.turns)), of); };
  int lower = 0;
  for (int other = 0; other < size; ++other) lower += ticket(other) < ticket(rank) ? 1 : 0;
  return lower < std::max(1L, std::lround(options.participation * size));
}

}  // namespace ringlet::aggregation
