// The `ringlet` command.
#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "cli/commands.hpp"

int main(int argc, char** argv) try {
  CLI::App app("Collective communication for multi-host training", "ringlet");
  app.require_subcommand(1);
  app.add_subcommand("info", "Print versions, transports, the CPU target and settings")
      ->callback(ringlet::print_info);
  CLI11_PARSE(app, argc, argv);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "ringlet: %s\n", error.what());
  return 1;
}
