// Times collectives for `ringlet calibrate`, and fits the costs to them.
#include <random>

#include "base/timing.hpp"
#include "cli/cluster/survey.hpp"
#include "collectives/call/arguments.hpp"
#include "collectives/plan/choice/cost_model.hpp"

namespace ringlet {
namespace {

constexpr Collective kTimed[] = {Collective::allreduce,  Collective::reduce_scatter,
                                 Collective::all_gather, Collective::all_to_all,
                                 Collective::broadcast,  Collective::reduce};
constexpr int kPasses = 3;

Demand demand_for(const Call& call, const Topology& topology) {
  return {signature_of(call, topology.size()), compression_of(call), topology};
}

/// Algorithms with the same price are mostly one plan under several names, so only one is timed.
std::vector<Trial> contenders_for(const Call& call, std::size_t bytes, CostModel& model,
                                  const Topology& topology) {
  constexpr int kLongestOdds = 6;
  std::vector<Trial> trials;
  for (const Price& price : model.prices(demand_for(call, topology))) {
    Trial trial{call, bytes, static_cast<double>(price.total) * 1e-12, INFINITY};
    trial.call.algorithm = price.algorithm->name;
    if (trials.empty() || (trial.predicted != trials.back().predicted &&
                           trial.predicted < kLongestOdds * trials[0].predicted))
      trials.push_back(trial);
  }
  return trials;
}

void race(Communicator& world, std::span<Trial> trials, double turn_seconds) {
  const Call& model = trials[0].call;
  const std::size_t count =
      model.count * (shape_of(model.collective).input == Shape::whole ? 1 : world.size());
  std::vector<float> input(count), output(count);
  const auto keep_largest = [&](std::span<double> values) {
    world.run(allreduce(values.data(), values.data(), values.size(), DataType::f64, Op::max));
  };
  std::vector<perf::Contender> contenders(trials.size());
  std::ranges::transform(trials, contenders.begin(), [&](const Trial& trial) {
    Call call = trial.call;
    call.input = input.data();
    call.output = output.data();
    return perf::Contender{perf::repeating([&world, call] { world.run(call); }), keep_largest};
  });
  const perf::Race by_turns({2, turn_seconds}, trials[0].bytes,
                            [&] { std::ranges::fill(input, 1); });
  for (std::size_t i = 0; const double seconds : by_turns.run(contenders)) {
    trials[i].measured = std::min(trials[i].measured, seconds);
    ++i;
  }
}

/// A cost that the fit may change, and its bounds.
struct Knob {
  std::uint64_t* value;
  double least;
  double most;
  double start = std::clamp(static_cast<double>(*value), least, most);
};

std::vector<Knob> knobs_of(Profile& profile, const Topology& topology) {
  std::vector<Knob> knobs = {{&profile.per_call, 1e3, 1e8},    {&profile.per_step, 1e3, 1e7},
                             {&profile.sum_per_kib, 1e2, 1e6}, {&profile.memory_per_kib, 1e2, 1e7},
                             {&profile.cache_bytes, 1e5, 1e9}, {&profile.cpu_spill, 10, 1000},
                             {&profile.path_share, 10, 2000},  {&profile.one_way_share, 100, 1000}};
  if (topology.crowding() > 1) knobs.push_back({&profile.per_switch, 1e4, 1e9});
  if (is_network(topology.widest())) {
    knobs.insert(knobs.end(), {{&profile.wire_spill, 1, 1000},
                               {&profile.wire_load, 100, 3000},
                               {&profile.burst_bytes, 1e3, 1e7},
                               {&profile.credit_bytes, 1e3, 1e7}});
  }
  ByLevel<bool> used;
  for (int i = 1; i < topology.size(); ++i)
    used[topology.between(topology.order()[i - 1], topology.order()[i])] = true;
  for (const Level level : kLevels) {
    LinkCost& link = profile.links[level];
    if (used[level])
      knobs.insert(
          knobs.end(),
          {{&link.latency, 1e3, 1e12}, {&link.per_message, 1e3, 1e10}, {&link.per_kib, 1e3, 1e8}});
  }
  return knobs;
}

}  // namespace

std::vector<Trial> time_collectives(Communicator& world, const Topology& topology,
                                    std::span<const std::size_t> sizes, double seconds) {
  constexpr int kCallsInAPass = 8;
  CostModel model(topology);
  std::vector<std::vector<Trial>> races;
  std::size_t count = 0;
  for (const std::size_t bytes : sizes) {
    for (const Collective collective : kTimed) {
      std::vector<Trial> trials = contenders_for(
          call_of(collective, bytes, DataType::f32, world.size()), bytes, model, topology);
      // No race may take more than a tenth of the time.
      double total = 0;
      std::erase_if(trials, [&](const Trial& trial) {
        return (total += trial.predicted * kCallsInAPass * kPasses) > seconds / 10;
      });
      count += trials.size();
      if (!trials.empty()) races.push_back(std::move(trials));
    }
  }

  // The passes of one race are spread over the run, because a machine's speed drifts for seconds.
  const auto start = std::chrono::steady_clock::now();
  for (std::size_t i = 0; i < kPasses * races.size(); ++i) {
    race(world, races[i % races.size()], seconds / 4 / static_cast<double>(count * kPasses));
    double spent = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    world.run(allreduce(&spent, &spent, 1, DataType::f64, Op::max));
    if (spent > seconds) break;
  }
  std::vector<Trial> all;
  for (const auto& trials : races) {
    if (std::isfinite(trials[0].measured)) all.insert(all.end(), trials.begin(), trials.end());
  }
  return all;
}

// A seeded random search on the logarithms. A weak pull towards the defaults settles what the
// trials leave open.
void fit(Profile& profile, const Topology& topology, std::vector<Trial>& trials) {
  constexpr int kTries = 20'000;
  CostModel model(topology);
  std::vector<std::pair<const Load*, PricedSize>> loads(trials.size());
  std::ranges::transform(trials, loads.begin(), [&](const Trial& trial) {
    const Demand demand = demand_for(trial.call, topology);
    return std::pair(
        &model.load(algorithm_named(trial.call.collective, trial.call.algorithm), demand),
        demand.priced);
  });
  const std::vector<Knob> knobs = knobs_of(profile, topology);
  const auto misfit = [&](const std::vector<double>& values) {
    double sum = 0;
    for (std::size_t i = 0; i < knobs.size(); ++i) {
      *knobs[i].value = static_cast<std::uint64_t>(values[i]);
      sum += 0.05 * std::pow(std::log(values[i] / knobs[i].start), 2);
    }
    for (std::size_t i = 0; i < trials.size(); ++i) {
      trials[i].predicted =
          static_cast<double>(loads[i].first->price(loads[i].second, profile).total) * 1e-12;
      sum += std::hypot(std::log(trials[i].predicted / trials[i].measured), 0.05);
    }
    return sum;
  };

  std::vector<double> best(knobs.size());
  std::ranges::transform(knobs, best.begin(), &Knob::start);
  double least = misfit(best);
  std::mt19937 random(1);
  for (int attempt = 0; attempt < kTries; ++attempt) {
    std::vector<double> values = best;
    std::lognormal_distribution<double> factor(0, std::ldexp(3, -attempt % 8));
    for (int changes = 0; changes <= attempt % 3; ++changes) {
      const std::size_t i = random() % knobs.size();
      values[i] = std::clamp(values[i] * factor(random), knobs[i].least, knobs[i].most);
    }
    if (const double now = misfit(values); now < least)
      std::tie(least, best) = std::tie(now, values);
  }
  misfit(best);
}

}  // namespace ringlet
