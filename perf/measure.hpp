// Times and checks one size of a sweep.
#pragma once

#include <ringlet/ringlet.hpp>

#include "perf/options.hpp"

namespace perf {

/// One contender's result, the same on all ranks.
struct Row {
  std::size_t bytes = 0;
  std::string contender;  ///< An algorithm's name, "auto" or "mpi".
  std::string algorithm;  ///< What ran.
  std::string codec = "none";
  double seconds = 0;
  bool right = true;  ///< Until a check fails.
  /// Under a codec, the normalised squared error of the worst rank.
  std::optional<double> error = {};
  /// MPI's time over this one's.
  std::optional<double> speedup = {};
  /// The most that a rank held beyond its buffers, over all contenders at this size. Unknown
  /// beside MPI, whose memory would count too.
  std::optional<std::size_t> extra_bytes = {};
};

struct Bench {
  ringlet::Communicator& world;
  const Options& options;
  std::size_t resident_before_init;

  /// Why the library refuses the case, if it does: the type may lack the operator, say.
  std::optional<std::string> refusal(const Case& what, std::string_view algorithm) const;
  std::vector<Row> measure(const Sweep& sweep, std::size_t bytes) const;
};

}  // namespace perf
