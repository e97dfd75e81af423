#pragma once

#include <string>

namespace ringlet::jax {

/// Evaluates a Python expression and returns its str(). `module` is in scope under the last part of
/// its name. Any thread may call. A Python exception becomes a startup Error.
std::string evaluate(const std::string& module, const std::string& expression);

}  // namespace ringlet::jax
