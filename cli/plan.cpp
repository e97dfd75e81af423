// `ringlet plan`: the cheapest layouts for a graph.
#include <filesystem>
#include <fstream>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "sharding/planner/graph_file.hpp"
#include "sharding/planner/report.hpp"

namespace ringlet {
namespace {

struct PlanOptions {
  std::string graph;
  std::string profile;
  std::string memory;
  std::string table;
  std::string time_limit = "60s";
  bool json = false;
};

#ifdef RINGLET_HAS_PLANNER

void plan_layouts(const PlanOptions& options) {
  const std::chrono::milliseconds time_limit = parse_duration(options.time_limit);
  planner::Graph graph = planner::read_graph(Json::read(options.graph));
  for (std::string* path : {&graph.blueprint.profile, &graph.blueprint.topology}) {
    if (!path->empty()) *path = std::filesystem::path(options.graph).parent_path() / *path;
  }
  if (!options.profile.empty()) graph.blueprint.profile = options.profile;
  if (!options.memory.empty()) graph.device.memory_bytes = parse_bytes(options.memory);

  const planner::Solution solution = planner::solve(graph, Cluster(graph.blueprint), time_limit);
  fmt::print("{}", (options.json ? planner::json_of : planner::table_of)(graph, solution));
  if (!options.table.empty() &&
      !(std::ofstream(options.table) << planner::table_of(graph, solution) << std::flush))
    fail(ErrorCode::system, "cannot write {}: {}", options.table, errno_text());
  if (!solution.has_plan()) throw CLI::RuntimeError(2);
}

#else

void plan_layouts(const PlanOptions& /*options*/) {
  fail(ErrorCode::system,
       "this build has no planner, since the solver CBC was missing; install it (on Debian, "
       "coinor-libcbc-dev) and build Ringlet again");
}

#endif

}  // namespace

void add_plan_command(CLI::App& app) {
  const auto options = std::make_shared<PlanOptions>();
  CLI::App* plan = app.add_subcommand("plan", "Choose the layout of every tensor in a graph");
  plan->add_option("graph", options->graph, "A graph file, as in examples/graphs/")->required();
  plan->add_option("--profile", options->profile, "A file from `ringlet calibrate`");
  plan->add_option("--memory", options->memory, "The bound for each device, such as 16GiB");
  plan->add_option("--time-limit", options->time_limit, "Then the best plan so far is printed")
      ->capture_default_str();
  plan->add_flag("--json", options->json, "Print JSON instead of tables");
  plan->add_option("--table", options->table, "Also write the tables to this file");
  plan->footer("The exit status is 2 if there is no plan.");
  plan->callback([options] { plan_layouts(*options); });
}

}  // namespace ringlet
