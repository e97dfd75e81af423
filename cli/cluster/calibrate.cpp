// `ringlet calibrate`.
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "base/display.hpp"
#include "base/error.hpp"
#include "cli/cluster/survey.hpp"
#include "topology/blueprint.hpp"

namespace ringlet {
namespace {

constexpr std::size_t kFittedSizes[] = {64,      2 << 10, 16 << 10, 128 << 10,
                                        1 << 20, 6 << 20, 32 << 20};
constexpr std::size_t kCheckedSizes[] = {400, 6'000, 48'000, 400'000, 3'000'000, 12'000'000};

double median_error(std::span<const Trial> trials) {
  if (trials.empty())
    fail(ErrorCode::invalid_argument, "no collective fits the time; give more --seconds");
  std::vector<double> errors(trials.size());
  std::ranges::transform(trials, errors.begin(), [](const Trial& trial) {
    return std::abs(trial.predicted / trial.measured - 1);
  });
  std::ranges::sort(errors);
  return errors[errors.size() / 2];
}

void report_check(std::span<const Trial> trials) {
  constexpr std::string_view kRow = "{:<16}{:>10}  {:<24}{:>12}{:>12}{:>10}\n";
  fmt::print(kRow, "collective", "bytes", "algorithm", "predicted", "measured", "x best");
  int cases = 0;
  int good = 0;
  for (auto choice = trials.begin(), end = choice; choice != trials.end(); choice = end, ++cases) {
    end = std::find_if(choice, trials.end(), [&](const Trial& trial) {
      return trial.bytes != choice->bytes || trial.call.collective != choice->call.collective;
    });
    const double best = std::ranges::min_element(choice, end, {}, &Trial::measured)->measured;
    good += choice->measured <= 1.1 * best ? 1 : 0;
    for (auto trial = choice; trial != end; ++trial) {
      fmt::print(kRow, name_of(trial->call.collective), trial->bytes,
                 fmt::format("{} {}", trial == choice ? '*' : ' ', trial->call.algorithm),
                 format_seconds(trial->predicted), format_seconds(trial->measured),
                 fmt::format("{:.2f}", trial->measured / best));
    }
  }
  fmt::print(
      "\nThe median prediction error is {:.1f}% over {} trials.\nThe choice (*) is within 10% of "
      "the best in {} of {} cases.\n",
      100 * median_error(trials), trials.size(), good, cases);
}

/// An existing profile stays intact until the new one is completely written.
void save(const std::string& text, const std::string& path) {
  const std::string draft = fmt::format("{}.{}.part", path, getpid());
  std::ofstream file(draft);
  file << text;
  file.close();
  if (file && std::rename(draft.c_str(), path.c_str()) == 0) return;
  const std::string why = errno_text();
  std::remove(draft.c_str());
  fail(ErrorCode::system, "{} cannot be written: {}", path, why);
}

void refuse_a_bad_output(Communicator& world, const std::filesystem::path& path) {
  std::error_code ignored;
  const bool is_special =
      std::filesystem::exists(path, ignored) && !std::filesystem::is_regular_file(path, ignored);
  bool is_bad = world.rank() == 0 &&
                (path.empty() || is_special ||
                 access((std::filesystem::absolute(path).parent_path() / ".").c_str(), W_OK) != 0);
  world.run(broadcast(&is_bad, &is_bad, 1, DataType::boolean, 0));
  if (is_bad)
    fail(ErrorCode::invalid_argument, "rank 0 cannot write a file at '{}'", path.string());
}

}  // namespace

void calibrate(const Calibration& options) {
  Communicator world = init();
  if (world.size() == 1)
    fail(ErrorCode::invalid_argument,
         "calibrate needs two ranks or more; start it with mpirun, as you start your job");
  const Topology found = topology_of(Cluster(world));
  if (options.check) {
    const std::vector<Trial> trials =
        time_collectives(world, found, kCheckedSizes, options.seconds);
    if (world.rank() == 0) report_check(trials);
    return;
  }

  refuse_a_bad_output(world, options.output);
  const auto fabric = std::make_shared<Fabric>(Fabric{found.grid(), {}});
  Profile& profile = fabric->profile;
  measure_memory(world, profile);
  const Topology topology(measure_links(world, profile), fabric, found.crowding());
  std::vector<Trial> trials = time_collectives(world, topology, kFittedSizes, options.seconds);
  // `weighted` was timed with this job's shares, which do not follow the new profile yet.
  std::erase_if(trials, [](const Trial& trial) { return trial.call.algorithm == "weighted"; });
  if (world.rank() != 0) return;
  fit(profile, topology, trials);
  const double error = median_error(trials);
  if (options.verbose) report_check(trials);
  save(profile.json(), options.output);
  fmt::print(
      "Fitted {} timings of {} on {}, with a median error of {:.1f}%.\nUse it with "
      "RINGLET_PROFILE={}\n",
      trials.size(), quantity(world.size(), "rank"), quantity(found.hosts().size(), "host"),
      100 * error, options.output);
}

}  // namespace ringlet
