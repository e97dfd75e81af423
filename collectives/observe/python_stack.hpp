// The stacks of a Python program's threads, whichever binding it uses Ringlet through.
#pragma once

#include <future>
#include <optional>
#include <string>

namespace ringlet::observe {

/// For one thread at a time.
class PythonStack {
 public:
  /// Call it until it returns a value: the stacks, or "" if there is no Python. It never waits.
  std::optional<std::string> poll(double now);

 private:
  std::future<std::string> reading_;
  double since_ = 0;
};

}  // namespace ringlet::observe
