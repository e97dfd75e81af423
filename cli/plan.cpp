#include "cli/commands.hpp"

namespace ringlet {

void add_plan_command(CLI::App& /*app*/) {}

}  // namespace ringlet
