// Ways to throw an Error.
#pragma once

#include <fmt/format.h>
#include <ringlet/types.hpp>

#include <cerrno>
#include <system_error>

namespace ringlet {

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorCode code, fmt::format_string<Args...> format,
                                                 Args&&... args) {
  throw Error(code, fmt::format(format, std::forward<Args>(args)...));
}

inline std::string errno_text(int number = errno) {
  return std::generic_category().message(number);
}

}  // namespace ringlet
