#include "cli/commands.hpp"

namespace ringlet {

void add_metrics_commands(CLI::App& /*app*/) {}

}  // namespace ringlet
