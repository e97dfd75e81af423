#include "compression/parameters.hpp"

#include <charconv>
#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"

namespace ringlet {

ParsedParameters::ParsedParameters(std::string_view text) {
  const std::size_t colon = std::min(text.find(':'), text.size());
  name_ = trim(text.substr(0, colon));
  for (const std::string_view pair : split(text.substr(std::min(colon + 1, text.size())), ',')) {
    const auto sides = split(pair, '=');
    if (sides.size() != 2) {
      fail(ErrorCode::invalid_argument, "'{}' is not key=value, as in topk:ratio=0.01", pair);
    }
    if (!given_.emplace(sides[0], sides[1]).second) {
      fail(ErrorCode::invalid_argument, "{} is given twice", sides[0]);
    }
  }
}

const std::string* ParsedParameters::ask(std::string_view key) {
  chosen_.emplace(key, "");
  const auto found = given_.find(key);
  return found == given_.end() ? nullptr : &found->second;
}

double ParsedParameters::number(std::string_view key, double fallback, double least, double most) {
  const std::string* text = ask(key);
  if (text == nullptr) {
    if (std::isnan(fallback)) fail(ErrorCode::invalid_argument, "it needs {}=NUMBER", key);
    return fallback;
  }
  double value = 0;
  const char* last = text->data() + text->size();
  const auto [end, error] = std::from_chars(text->data(), last, value);
  if (error != std::errc{} || end != last || !(value >= least && value <= most)) {
    fail(ErrorCode::invalid_argument, "{} is '{}', not a number from {:g} to {:g}", key, *text,
         least, most);
  }
  if (value != fallback) chosen_.find(key)->second = fmt::format("{}", value);
  return value;
}

std::size_t ParsedParameters::choice(std::string_view key,
                                     std::span<const std::string_view> choices) {
  const std::string* text = ask(key);
  const std::size_t index = text == nullptr ? 0 : parse_choice(*text, choices, key);
  if (index != 0) chosen_.find(key)->second = choices[index];
  return index;
}

std::string ParsedParameters::canonical() const {
  std::string text = name_;
  std::vector<std::string_view> keys;
  keys.reserve(chosen_.size());
  for (const auto& [key, value] : chosen_) {
    keys.push_back(key);
    if (!value.empty()) text += fmt::format("{}{}={}", text == name_ ? ':' : ',', key, value);
  }
  for (const auto& pair : given_) {
    if (chosen_.contains(pair.first)) continue;
    fail(ErrorCode::invalid_argument, "unknown parameter '{}'; {} takes {}", pair.first, name_,
         fmt::join(keys, ", "));
  }
  return text;
}

}  // namespace ringlet
