#pragma once

#include "kernels/float_mode.hpp"

namespace ringlet {

/// Puts the thread in the default floating-point mode for a scope. Compilers move arithmetic across
/// a change of mode, so the arithmetic must be behind a call that they cannot see into.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    if (found_ != kDefaultFloatMode) set_float_mode(kDefaultFloatMode);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() {
    if (found_ != kDefaultFloatMode) set_float_mode(found_);
  }

 private:
  std::uint64_t found_ = float_mode();
};

}  // namespace ringlet
