// The options of the commands that look at a cluster.

#include "cli/cluster/tools.hpp"
#include "cli/commands.hpp"

namespace ringlet {
namespace {

/// Adds the options for an imagined cluster. The returned function gives no blueprint if the user
/// passed none of them.
std::function<std::optional<Blueprint>()> add_blueprint(CLI::App& command) {
  const auto blueprint = std::make_shared<Blueprint>();
  const CLI::Range counts(1, 65535);
  CLI::App* group = command.add_option_group("An imagined cluster");
  group->add_option("--hosts", blueprint->hosts, "Hosts in all slices")->check(counts);
  group->add_option("--ranks-per-host", blueprint->ranks_per_host)->check(counts);
  group->add_option("--slices", blueprint->slices)->check(counts);
  group->add_option("--pod", blueprint->pod, "A slice's shape in chips, from 2x2 to 32x32");
  group->add_option("--machine", blueprint->machine,
                    "A host, such as 'package:2 l3:2 core:8 pu:1'");
  group->add_option("--topology", blueprint->topology, "A topology file");
  group->add_option("--profile", blueprint->profile, "A file from ringlet calibrate");
  return [=] { return group->count_all() > 0 ? std::optional(*blueprint) : std::nullopt; };
}

void add_topo(CLI::App& app) {
  CLI::App* command =
      app.add_subcommand("topo", "Print where the job's ranks are, or an imagined cluster's");
  CLI::Option* json = command->add_flag("--json")->description("Print a topology file");
  CLI::Option* dot = command->add_flag("--dot")->description("Print a graph for Graphviz");
  json->excludes(dot);
  command->callback([=, blueprint = add_blueprint(*command)] {
    print_topology(blueprint(), *json ? "json" : *dot ? "dot" : "tree");
  });
}

void add_simulate(CLI::App& app) {
  CLI::App* command = app.add_subcommand(
      "simulate", "Predict each algorithm's time on the job's cluster, or on an imagined one");
  const auto question = std::make_shared<Question>();
  command->add_option("-c,--collective", question->collective)->capture_default_str();
  command->add_option("-b,--bytes", question->bytes, "Of a rank's larger buffer")
      ->capture_default_str();
  command->add_option("-t,--type", question->type)->capture_default_str();
  command->add_option("--codec", question->codec, "Such as int8");
  command->add_flag("--json", question->json, "Print JSON instead of a table");
  command->callback([=, blueprint = add_blueprint(*command)] { simulate(blueprint(), *question); });
}

void add_verify(CLI::App& app) {
  CLI::App* command =
      app.add_subcommand("verify", "Prove the algorithms; by default all, for 1 to 33 ranks");
  const auto scope = std::make_shared<ProofScope>();
  command->add_option("--ranks", scope->ranks, "So many ranks, on hosts of 4")
      ->check(CLI::Range(1, ProofScope::kMostRanks));
  command->add_option("-c,--collective", scope->collective);
  command->add_option("-a,--algorithm", scope->algorithm);
  command->callback(
      [=, blueprint = add_blueprint(*command)] { prove_algorithms(blueprint(), *scope); });
}

void add_calibrate(CLI::App& app) {
  CLI::App* command = app.add_subcommand(
      "calibrate", "Under mpirun: measure the cluster, and save a profile for RINGLET_PROFILE");
  const auto options = std::make_shared<Calibration>();
  command->add_option("-o,--output", options->output, "Rank 0 writes it")->capture_default_str();
  command->add_option("--seconds", options->seconds, "For timing collectives")
      ->capture_default_str()
      ->check(CLI::Range(0.1, 3600.0));
  command->add_flag("-v,--verbose", options->verbose,
                    "Print each timing beside what the profile predicts");
  command->add_flag("--check", options->check,
                    "Instead, compare the present model's predictions with measurements");
  command->callback([=] { calibrate(*options); });
}

}  // namespace

void add_cluster_commands(CLI::App& app) {
  add_topo(app);
  add_calibrate(app);
  add_simulate(app);
  add_verify(app);
}

}  // namespace ringlet
