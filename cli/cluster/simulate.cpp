// `ringlet simulate`.
#include "base/display.hpp"
#include "base/json.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "cli/cluster/tools.hpp"
#include "collectives/plan/choice/selector.hpp"
#include "collectives/plan/choice/tiles.hpp"
#include "topology/blueprint.hpp"

namespace ringlet {
namespace {

struct Forecast {
  std::string title;
  std::vector<Estimate> estimates;
  double lower_bound;
  std::string_view choice;
};

void print_forecast(const Forecast& forecast) {
  fmt::print("Simulated, not measured: {}\n\n", forecast.title);
  constexpr std::string_view kRow = "{} {:<24}{:>12}{:>10}{:>14}{:>12}{:>12}\n";
  fmt::print(kRow, ' ', "algorithm", "predicted", "x bound", "message path", "CPU", "links");
  for (const auto& [algorithm, seconds, path, cpu, wire] : forecast.estimates) {
    const std::string ratio =
        forecast.lower_bound > 0 ? fmt::format("{:.2f}", seconds / forecast.lower_bound) : "";
    fmt::print(kRow, algorithm == forecast.choice ? '*' : ' ', algorithm, format_seconds(seconds),
               ratio, format_seconds(path), format_seconds(cpu), format_seconds(wire));
  }
  fmt::print("  {:<24}{:>12}\n\n* The choice is {}{}.\n", "lower bound",
             format_seconds(forecast.lower_bound), forecast.choice,
             forecast.choice == forecast.estimates[0].algorithm ? ", the cheapest"
                                                                : ", because of the settings");
}

void print_forecast_as_json(const Forecast& forecast) {
  std::vector<std::string> entries(forecast.estimates.size());
  std::ranges::transform(forecast.estimates, entries.begin(), [](const Estimate& estimate) {
    const auto& [algorithm, seconds, path, cpu, wire] = estimate;
    return fmt::format(
        R"(  {{"algorithm": "{}", "seconds": {:g}, "path_seconds": {:g}, "cpu_seconds": {:g}, "wire_seconds": {:g}}})",
        algorithm, seconds, path, cpu, wire);
  });
  fmt::print(
      R"({{"version": 1, "simulated": true, "title": {}, "choice": "{}", "lower_bound_seconds": {:g}, "estimates": [{}{}]}}{})",
      json_text(forecast.title), forecast.choice, forecast.lower_bound, '\n',
      fmt::join(entries, ",\n"), '\n');
}

}  // namespace

void simulate(const std::optional<Blueprint>& blueprint, const Question& question) {
  const Collective collective = collective_named(question.collective);
  if (shape_of(collective).listed || collective >= Collective::permute) {
    fail(ErrorCode::invalid_argument,
         "{} depends on more than a size; ringlet::Cluster can price it", question.collective);
  }
  const std::size_t bytes = parse_bytes(question.bytes);
  const DataType type = data_type_named(question.type);
  Communicator world = blueprint ? Communicator() : init();
  const Cluster cluster = blueprint ? Cluster(*blueprint) : Cluster(world);
  if (world && world.rank() != 0) return;

  Call call = call_of(collective, bytes, type, cluster.size());
  call.codec = question.codec;
  const Topology& topology = topology_of(cluster);
  Selector selector(topology, 0, kUsualMessage, parse_overrides(Settings::read().algorithm));
  const bool measured = !(blueprint ? blueprint->profile : Settings::read().profile).empty();
  const Forecast forecast{
      fmt::format("{} of {} bytes of {}{}{} on {} and {}, by {}", question.collective, bytes,
                  question.type, call.codec.empty() ? "" : " with ", call.codec,
                  quantity(topology.size(), "rank"), quantity(topology.hosts().size(), "host"),
                  measured ? "the profile" : "the default costs"),
      cluster.estimate(call), cluster.lower_bound(call),
      world ? world.algorithm_for(call)
            : selector.candidates(signature_of(call, cluster.size()), call)[0].algorithm->name};
  question.json ? print_forecast_as_json(forecast) : print_forecast(forecast);
}

}  // namespace ringlet
