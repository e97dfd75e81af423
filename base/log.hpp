#pragma once

#include <fmt/format.h>
#include <ringlet/types.hpp>

namespace ringlet {

void set_log_level(LogLevel level);
bool logs(LogLevel level);
void log_line(LogLevel level, std::string_view line) noexcept;

template <class... Args>
void log(LogLevel level, fmt::format_string<Args...> format, Args&&... args) {
  if (logs(level)) log_line(level, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace ringlet
