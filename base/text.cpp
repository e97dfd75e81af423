#include "base/text.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>

#include "base/descriptor.hpp"
#include "base/error.hpp"

namespace ringlet {
namespace {

struct Unit {
  std::string_view name;
  double factor;
};

std::uint64_t parse_quantity(std::string_view text, std::span<const Unit> units, double most,
                             std::string_view example) {
  text = trim(text);
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  const std::string suffix = as_word({end, text.end()});
  const auto unit = std::ranges::find(units, suffix, &Unit::name);
  if (error != std::errc{} || unit == units.end() || !(number >= 0)) {
    fail(ErrorCode::invalid_argument, "'{}' is not {}", text, example);
  }
  if (number * unit->factor > most) fail(ErrorCode::invalid_argument, "'{}' is too large", text);
  return static_cast<std::uint64_t>(std::ceil(number * unit->factor));
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find(separator), text.size());
    if (const auto piece = trim(text.substr(0, end)); !piece.empty()) pieces.push_back(piece);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

int parse_int(std::string_view text, int least, int most) {
  text = trim(text);
  int number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{} || end != text.end() || number < least || number > most) {
    fail(ErrorCode::invalid_argument, "'{}' is not a whole number from {} to {}", text, least,
         most);
  }
  return number;
}

std::size_t parse_bytes(std::string_view text) {
  constexpr double k = 0x1p10, m = 0x1p20, g = 0x1p30;
  constexpr Unit kUnits[] = {{"", 1},   {"b", 1},   {"k", k}, {"kb", k}, {"kib", k}, {"m", m},
                             {"mb", m}, {"mib", m}, {"g", g}, {"gb", g}, {"gib", g}};
  return parse_quantity(text, kUnits, 0x1p50, "a size such as 4096, 64k or 1.5G");
}

std::chrono::milliseconds parse_duration(std::string_view text) {
  constexpr Unit kUnits[] = {{"", 1e3},    {"ms", 1},   {"s", 1e3},  {"m", 6e4},
                             {"min", 6e4}, {"h", 36e5}, {"d", 864e5}};
  return std::chrono::milliseconds(
      parse_quantity(text, kUnits, 1e12, "a time such as 500ms, 30s, 10m or 2h"));
}

std::size_t parse_choice(std::string_view text, std::span<const std::string_view> names,
                         std::string_view what) {
  const auto found = std::ranges::find(names, as_word(text));
  if (found == names.end()) {
    fail(ErrorCode::invalid_argument, "unknown {} '{}'; choose from {}", what, text,
         fmt::join(names, ", "));
  }
  return found - names.begin();
}

std::string format_duration(std::chrono::milliseconds duration) {
  const auto ms = duration.count();
  if (ms % 1000 != 0) return fmt::format("{}ms", ms);
  return ms % 60000 != 0 ? fmt::format("{}s", ms / 1000) : fmt::format("{}m", ms / 60000);
}

std::string_view nearest(std::string_view text, std::span<const std::string_view> names) {
  return std::ranges::min(names, {}, [&](auto name) { return edit_distance(text, name); });
}

std::string read_file(const std::string& path, std::size_t most) {
  // Without O_NONBLOCK, opening a pipe that nobody writes would wait forever.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) fail(ErrorCode::invalid_argument, "{}: {}", path, errno_text());
  fcntl(file.get(), F_SETFL, 0);
  std::string text;
  std::array<char, 16384> piece{};
  while (text.size() <= most) {
    const ssize_t got = ::read(file.get(), piece.data(), piece.size());
    if (got == 0) break;
    if (got > 0) text.append(piece.data(), got);
    if (got < 0 && errno != EINTR) fail(ErrorCode::invalid_argument, "{}: {}", path, errno_text());
  }
  return text;
}

std::string as_utf8(std::string_view bytes) {
  if (bytes.starts_with("\xef\xbb\xbf")) return std::string(bytes.substr(3));
  const bool marked = bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff");
  if (!marked && (bytes.size() < 2 || (bytes[0] == 0) == (bytes[1] == 0)))
    return std::string(bytes);
  const int high = bytes[0] == 0 || bytes[0] == '\xfe' ? 0 : 1;
  std::string text;
  for (std::size_t i = marked ? 2 : 0; i + 1 < bytes.size(); i += 2) {
    const int unit = std::uint8_t(bytes[i + high]) << 8 | std::uint8_t(bytes[i + 1 - high]);
    text += unit < 0x80 ? std::string(1, static_cast<char>(unit)) : fmt::format("\\u{:04x}", unit);
  }
  return text;
}

}  // namespace ringlet
