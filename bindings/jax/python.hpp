#pragma once

#include <string>

namespace ringlet::jax {

/// The str() of a Python expression, in which `module` is in scope under its last name. Any thread
/// may call. An exception becomes a startup Error.
std::string evaluate(const std::string& module, const std::string& expression);

}  // namespace ringlet::jax
