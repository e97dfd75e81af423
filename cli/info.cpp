#include <fmt/format.h>
#include <pmix.h>

#include "base/settings.hpp"
#include "cli/commands.hpp"
#include "collectives/plan/choice/selector.hpp"
#include "shm/segment.hpp"
#include "topology/machine.hpp"
#include "transport/connect/devices.hpp"
#include "transport/links/ucx/library.hpp"

namespace ringlet {
namespace {

void print_row(std::string_view name, std::string_view value) {
  fmt::print("  {:<22}{}\n", name, value);
}

std::string ucx_version() {
  try {
    return ucx().ucp_get_version_string();
  } catch (const Error& error) {
    return error.what();
  }
}

void print_machine() {
  const Machine& machine = this_machine();
  fmt::print("\nMachine\n");
  print_row("CPU target", cpu_target());
  print_row("CPUs allowed", std::to_string(machine.cpus.size()));
  print_row("caches", fmt::format("{} KiB a core, {} KiB last", machine.core_cache >> 10,
                                  machine.last_cache >> 10));
}

void print_transports() {
  std::vector<std::string> interfaces = {"lo"};
  for (const Interface& interface : this_network_stack().interfaces) {
    if (std::ranges::count(interfaces, interface.name) == 0) interfaces.push_back(interface.name);
  }
  fmt::print("\nTransports\n");
  print_row("shared memory", fmt::format("{} MiB in /dev/shm", Segment::capacity() >> 20));
  print_row("UCX", ucx_version());
  print_row("interfaces", fmt::format("{}", fmt::join(interfaces, ", ")));
  const std::string_view pmix = PMIx_Get_version();
  print_row("start-up", pmix.substr(0, pmix.find(" (")));
}

void print_algorithms() {
  fmt::print("\nAlgorithms\n");
  for (std::size_t i = 0; i < kCollectives; ++i) {
    const auto collective = static_cast<Collective>(i);
    if (shape_of(collective).family != collective || is_tagged(collective)) continue;
    print_row(name_of(collective), fmt::format("{}", fmt::join(algorithms(collective), ", ")));
  }
}

void print_settings() {
  fmt::print("\nSettings\n");
  for (const Setting& setting : all_settings()) {
    print_row(setting.name,
              environment(setting.name).value_or(fmt::format("(default: {})", setting.fallback)));
    print_row("", setting.meaning);
  }
}

}  // namespace

void print_info() {
  fmt::print("Ringlet {}\n", version());
  print_machine();
  print_transports();
  print_algorithms();
  print_settings();
  parse_overrides(Settings::read().algorithm);  // A bad setting is an error here too.
}

}  // namespace ringlet
