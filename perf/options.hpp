// The command line of ringlet-perf.
#pragma once

#include <variant>

#include "base/timing.hpp"
#include "perf/workload.hpp"

namespace perf {

enum class Mode { blocking, nonblocking, persistent };
constexpr std::string_view kModes[] = {"blocking", "nonblocking", "persistent"};

/// Stands for the library's own choice of algorithm.
constexpr std::string_view kAutomatic = "auto";

struct Sweep {
  Case what;
  std::vector<std::string> algorithms;
};

struct Options {
  std::vector<Sweep> sweeps;
  std::vector<std::size_t> sizes;
  std::vector<std::string> codecs = {"none"};
  Mode mode = Mode::blocking;
  Method method;
  bool vs_mpi = false;
  bool json = false;
};

/// Gives the exit status instead, after printing the help or a complaint.
std::variant<Options, int> parse_options(int argc, char** argv);

}  // namespace perf
