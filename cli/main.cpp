// The `ringlet` command.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <optional>

#include "base/display.hpp"
#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/exec.hpp"

int main(int argc, char** argv) try {
  CLI::App app("Collective communication for multi-host training", "ringlet");
  app.require_subcommand(1);
  app.add_subcommand("info", "Print versions, transports, the CPU target and settings")
      ->callback(ringlet::print_info);

  ringlet::add_cluster_commands(app);
  ringlet::add_doctor_command(app);
  ringlet::add_metrics_commands(app);
  ringlet::add_trace_command(app);
  ringlet::add_plan_command(app);
  ringlet::add_witness_command(app);

  bool mpi = false;
  bool survive = false;
  CLI::App* exec = app.add_subcommand("exec", "Run a PyTorch, JAX or MPI program on Ringlet");
  exec->add_flag("--mpi", mpi, "Take over the collectives of an MPI program");
  exec->add_flag("--survive", survive, "Keep mpirun from killing the other ranks when one fails")
      ->excludes("--mpi");
  exec->footer("The program follows --, as in: mpirun ringlet exec -- python train.py");

  // CLI11 never sees the program's words, since it would split one such as [1,2].
  char** const end = argv + argc;
  char** const dashes = std::find(argv, end, std::string_view("--"));
  exec->allow_extras();
  std::optional<int> status;
  try {
    app.parse(static_cast<int>(dashes - argv), argv);
  } catch (const CLI::ParseError& ending) {
    status = app.exit(ending);
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    throw std::runtime_error("cannot write: " + ringlet::errno_text());
  if (status || !*exec) return status.value_or(0);
  if (end - dashes < 2 || exec->remaining_size() > 0) {
    throw std::invalid_argument("usage: ringlet exec [--mpi | --survive] -- COMMAND...");
  }
  if (survive) return ringlet::supervise({dashes + 1, end});
  return ringlet::execute({dashes + 1, end}, mpi);
} catch (const std::exception& error) {
  std::fprintf(stderr, "ringlet: %s\n", ringlet::printable(error.what()).c_str());
  return 1;
}
