// Prints results: tables as they come, or JSON at the end.
#pragma once

#include "perf/measure.hpp"

namespace perf {

class Report {
 public:
  virtual ~Report() = default;
  virtual void begin(const Case& what) = 0;
  virtual void add(const Row& row) = 0;
  /// The geometric mean of a contender's speedups over MPI in this sweep.
  virtual void add_mean(const std::string& contender, double speedup) = 0;
  virtual void finish(bool right) = 0;
};

/// On ranks other than 0, the report is silent.
std::unique_ptr<Report> make_report(const ringlet::Communicator& world, const Options& options);

}  // namespace perf
