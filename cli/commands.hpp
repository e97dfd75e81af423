#pragma once

#include <CLI/CLI.hpp>

namespace ringlet {

void print_info();

/// Replaces this process with `command`. On failure, prints why and returns the status that a shell
/// would.
int execute(std::vector<std::string> command, bool preload_mpi);

// These add subcommands, whose callbacks do the work. An exception ends the program with its text.
void add_cluster_commands(CLI::App& app);
void add_doctor_command(CLI::App& app);
void add_metrics_commands(CLI::App& app);
void add_plan_command(CLI::App& app);
void add_trace_command(CLI::App& app);
void add_witness_command(CLI::App& app);

namespace doctor {
struct Visit;
}
/// The options of a command that asks a job's ranks. They fill in `visit`.
void add_visit_options(CLI::App& command, doctor::Visit& visit);

}  // namespace ringlet
