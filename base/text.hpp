// Reading what users type. Bad text is an invalid_argument Error that shows a good example.
#pragma once

#include <algorithm>
#include <chrono>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ringlet {

/// Without surrounding blanks.
inline std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

/// Trimmed and in lower case, as words are compared.
inline std::string as_word(std::string_view text) {
  std::string word(trim(text));
  for (char& c : word) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return word;
}

/// The words that turn any setting off. Inline, since the MPI drop-in links none of base/.
inline bool is_off(std::string_view text) {
  return as_word(text) == "none" || as_word(text) == "off";
}

/// The non-empty pieces between separators, without surrounding blanks.
std::vector<std::string_view> split(std::string_view text, char separator);

int parse_int(std::string_view text, int least, int most);
/// "4096", "64k", "1.5MB", "2GiB". All units are powers of 1024.
std::size_t parse_bytes(std::string_view text);
/// "500ms", "30s", "1.5m", "2h". A bare number is seconds.
std::chrono::milliseconds parse_duration(std::string_view text);
/// The index of `text` among `names`. `what` is for the message.
std::size_t parse_choice(std::string_view text, std::span<const std::string_view> names,
                         std::string_view what);

/// Stops reading soon after `most` bytes, so the result may be somewhat longer.
std::string read_file(const std::string& path, std::size_t most);
/// Converts a file's bytes to UTF-8 without a byte-order mark. In UTF-16, which Windows' shells
/// save, characters outside ASCII become JSON escapes.
std::string as_utf8(std::string_view bytes);

std::string format_duration(std::chrono::milliseconds duration);
std::string_view nearest(std::string_view text, std::span<const std::string_view> names);

}  // namespace ringlet
