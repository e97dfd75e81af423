// ringlet-perf: times and checks collectives over a range of sizes.
#include <fmt/format.h>

#include <map>

#include "perf/mpi.hpp"
#include "perf/report.hpp"

namespace perf {
namespace {

/// Leaves out what the library refuses, so that "all" can be asked for.
std::vector<Sweep> possible_sweeps(const Bench& bench) {
  std::vector<Sweep> sweeps;
  std::vector<std::string> refusals;
  for (Sweep sweep : bench.options.sweeps) {
    std::erase_if(sweep.algorithms, [&](const std::string& algorithm) {
      const auto refusal = bench.refusal(sweep.what, algorithm);
      if (refusal && std::ranges::count(refusals, *refusal) == 0) refusals.push_back(*refusal);
      return refusal.has_value();
    });
    if (!sweep.algorithms.empty()) sweeps.push_back(sweep);
  }
  if (sweeps.empty()) throw std::runtime_error(refusals.front());
  if (bench.world.rank() == 0) {
    for (const std::string& refusal : refusals) fmt::print(stderr, "skipped: {}\n", refusal);
  }
  return sweeps;
}

/// Returns whether every result was right.
bool run_sweep(const Bench& bench, const Sweep& sweep, Report& report) {
  std::vector<std::size_t> sizes = bench.options.sizes;
  for (std::size_t& size : sizes) size = fitted_size(sweep.what, size, bench.world.size());
  sizes.erase(std::unique(sizes.begin(), sizes.end()), sizes.end());

  bool right = true;
  std::map<std::string, std::vector<double>> speedups;
  report.begin(sweep.what);
  for (const std::size_t bytes : sizes) {
    for (const Row& row : bench.measure(sweep, bytes)) {
      report.add(row);
      right &= row.right;
      const std::string name = row.contender + (row.error ? " with " + row.codec : "");
      if (row.speedup) speedups[name].push_back(*row.speedup);
    }
  }
  for (const auto& [contender, each] : speedups) report.add_mean(contender, geometric_mean(each));
  return right;
}

bool run(const Options& options) {
  const std::size_t resident = resident_bytes();
  ringlet::Communicator world = options.vs_mpi ? mpi::init() : ringlet::init();
  const Bench bench = {world, options, resident};
  const std::vector<Sweep> sweeps = possible_sweeps(bench);
  const auto report = make_report(world, options);
  bool right = true;
  for (const Sweep& sweep : sweeps) right &= run_sweep(bench, sweep, *report);
  report->finish(right);
  // Once any rank exits with a failure, the launcher kills the others.
  std::fflush(stdout);
  world.run(ringlet::barrier());
  world.close();
  if (options.vs_mpi) mpi::finalize();
  return right;
}

}  // namespace
}  // namespace perf

int main(int argc, char** argv) {
  try {
    const auto parsed = perf::parse_options(argc, argv);
    if (const int* status = std::get_if<int>(&parsed)) return *status;
    return perf::run(std::get<perf::Options>(parsed)) ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "ringlet-perf: %s\n", error.what());
    return 1;
  }
}
