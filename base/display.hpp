// Text for a terminal.
#pragma once

#include <fmt/format.h>

#include <concepts>
#include <string>

namespace ringlet {

/// Names are the users' text, and their control characters must not steer the terminal.
inline std::string printable(std::string_view text) {
  std::string shown;
  for (const unsigned char byte : text) {
    const bool c1_control = shown.ends_with('\xc2') && byte < 0xa0;
    if (c1_control) shown.pop_back();
    shown += c1_control || byte < ' ' || byte == 0x7f ? '?' : static_cast<char>(byte);
  }
  return shown;
}

/// "1 host" or "4 hosts".
inline std::string quantity(std::integral auto count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

/// "12.50 us", "3.20 ms" or "1.50 s".
inline std::string format_seconds(double seconds) {
  if (seconds >= 1) return fmt::format("{:.2f} s", seconds);
  return seconds >= 1e-3 ? fmt::format("{:.2f} ms", seconds * 1e3)
                         : fmt::format("{:.2f} us", seconds * 1e6);
}

}  // namespace ringlet
