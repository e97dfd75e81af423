#include "cli/commands.hpp"

namespace ringlet {

void add_cluster_commands(CLI::App& /*app*/) {}

}  // namespace ringlet
