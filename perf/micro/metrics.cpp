// The goals: under 10 ns for a counter's update, and under 25 ns for a histogram's.
#include <benchmark/benchmark.h>
#include <ringlet/metrics.hpp>

#include <numeric>
#include <random>

namespace ringlet::metrics {
namespace {

void counter_add(benchmark::State& state) {
  const Counter counter("benchmark_total", "A counter.");
  while (state.KeepRunning()) counter.add();
}
BENCHMARK(counter_add);
// Threads of one process share a slot. Processes never do.
BENCHMARK(counter_add)->Threads(2);

void counter_add_fraction(benchmark::State& state) {
  const Counter counter("benchmark_seconds_total", "A counter.");
  while (state.KeepRunning()) counter.add(0.1);
}
BENCHMARK(counter_add_fraction);

void gauge_set(benchmark::State& state) {
  const Gauge gauge("benchmark_level", "A gauge.");
  while (state.KeepRunning()) gauge.set(1);
}
BENCHMARK(gauge_set);

/// The values fall in random buckets, too many for a branch predictor to learn.
void histogram_observe(benchmark::State& state) {
  std::vector<double> bounds(state.range(0)), values(1 << 16);
  std::iota(bounds.begin(), bounds.end(), 1);
  std::mt19937 random(1);
  for (double& value : values)
    value = std::uniform_real_distribution(0.0, bounds.back() + 1)(random);
  const Histogram histogram("benchmark_" + std::to_string(bounds.size()), "A histogram.", bounds);
  for (std::uint16_t i = 0; state.KeepRunning(); ++i) histogram.observe(values[i]);
}
BENCHMARK(histogram_observe)->Arg(12)->Arg(62);

void scrape(benchmark::State& state) {
  for (int i = 0; i < state.range(0); ++i)
    Counter("benchmark_many_total", "One of many.", {{"number", std::to_string(i)}}).add();
  while (state.KeepRunning()) benchmark::DoNotOptimize(text());
}
BENCHMARK(scrape)->Arg(1000)->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace ringlet::metrics
