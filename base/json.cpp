#include "base/json.hpp"

#include <nlohmann/json.hpp>

#include <cmath>
#include <set>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"

namespace ringlet {
namespace {

/// A first pass, for what the parser would let through or would word for programmers.
class Screening : public nlohmann::detail::json_sax_acceptor<nlohmann::json> {
 public:
  bool start_array(std::size_t size) { return start_object(size); }
  bool end_array() { return end_object(); }
  bool start_object(std::size_t /*size*/) {
    keys_.emplace_back();
    if (keys_.size() > Json::kMostDepth)
      problem = fmt::format("it nests deeper than {} levels", Json::kMostDepth);
    return problem.empty();
  }
  bool end_object() {
    keys_.pop_back();
    return true;
  }
  bool key(std::string& name) {
    if (!keys_.back().insert(name).second)
      problem = fmt::format("the field {} stands twice", json_text(name));
    return problem.empty();
  }
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::detail::exception& error) {
    const std::string_view text = error.what();
    problem = text.substr(text.find("] ") + 2, 300);
    return false;
  }

  std::string problem;

 private:
  std::vector<std::set<std::string>> keys_;
};

}  // namespace

struct Json::Document {
  std::string name;
  nlohmann::json root;
};

Json Json::read(const std::string& path) { return parse(read_file(path, kMostBytes), path); }

Json Json::parse(std::string_view text, const std::string& name) {
  if (text.size() > kMostBytes)
    fail(ErrorCode::invalid_argument, "{}: it is larger than {} MiB", name, kMostBytes >> 20);
  const std::string utf8 = as_utf8(text);
  if (Screening screening; !nlohmann::json::sax_parse(utf8, &screening)) {
    fail(ErrorCode::invalid_argument, "{}: {}", name, screening.problem);
  }
  const auto document = std::make_shared<Document>(Document{name, nlohmann::json::parse(utf8)});
  return {document, document->root, ""};
}

void Json::refuse(std::string_view why) const {
  fail(ErrorCode::invalid_argument, "{}: {}{}{}", document_->name, path_, path_.empty() ? "" : ": ",
       why);
}

void Json::expect(bool holds, std::string_view kind) const {
  if (holds) return;
  const std::string found = value_->is_array() ? fmt::format("a list of {}", value_->size())
                            : value_->is_object()
                                ? fmt::format("an object of {} fields", value_->size())
                                : value_->dump(-1, ' ', true).substr(0, 80);
  refuse(fmt::format("expected {}, found {}", kind, found));
}

Json Json::field(std::string_view key, const nlohmann::json& value) const {
  return {document_, value, fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key)};
}

void Json::allow(std::span<const std::string_view> keys) const {
  expect(value_->is_object(), "an object");
  for (const auto& [name, value] : value_->items()) {
    if (std::ranges::count(keys, name) > 0) continue;
    const std::string key = name.substr(0, 80);
    field(key, value).refuse(fmt::format("unknown field; did you mean {}?", nearest(key, keys)));
  }
}

int Json::version(int latest) const {
  const Json found = (*this)["version"];
  const std::int64_t number = found.integer(1, INT32_MAX);
  if (number > latest)
    found.refuse(fmt::format("{} needs a later Ringlet; this one reads {}", number, latest));
  return static_cast<int>(number);
}

std::optional<Json> Json::find(std::string_view key) const {
  expect(value_->is_object(), "an object");
  const auto found = value_->find(std::string(key));
  return found == value_->end() ? std::nullopt : std::optional(field(key, *found));
}

Json Json::operator[](std::string_view key) const {
  std::optional<Json> found = find(key);
  if (!found) field(key, *value_).refuse("this field is missing");
  return std::move(*found);
}

std::vector<std::pair<std::string, Json>> Json::fields(std::size_t most) const {
  expect(value_->is_object() && value_->size() <= most,
         fmt::format("an object of at most {} fields", most));
  std::vector<std::pair<std::string, Json>> all;
  for (const auto& [key, value] : value_->items()) all.emplace_back(key, field(key, value));
  return all;
}

std::vector<Json> Json::items(std::size_t least, std::size_t most) const {
  expect(value_->is_array() && value_->size() >= least && value_->size() <= most,
         least == most ? fmt::format("a list of {}", most)
                       : fmt::format("a list of {} to {}", least, most));
  std::vector<Json> all;
  for (const auto& item : *value_)
    all.push_back({document_, item, fmt::format("{}[{}]", path_, all.size())});
  return all;
}

bool Json::is_null() const { return value_->is_null(); }
bool Json::is_text() const { return value_->is_string(); }
bool Json::is_list() const { return value_->is_array(); }

bool Json::boolean() const {
  expect(value_->is_boolean(), "true or false");
  return value_->get<bool>();
}

std::string Json::text() const {
  expect(is_text(), "a text");
  return value_->get<std::string>();
}

std::int64_t Json::integer(std::int64_t least, std::int64_t most) const {
  const double number = value_->is_number() ? value_->get<double>() : NAN;
  const bool whole = number == std::floor(number) && std::abs(number) < 0x1p63;
  const std::int64_t result = whole ? value_->get<std::int64_t>() : 0;
  if (!whole || result < least || result > most)
    expect(false, fmt::format("a whole number from {} to {}", least, most));
  return result;
}

double Json::number(double least, double most) const {
  const double result = value_->is_number() ? value_->get<double>() : NAN;
  if (!(result >= least && result <= most))
    expect(false, fmt::format("a number from {:g} to {:g}", least, most));
  return result;
}

std::uint64_t Json::digest() const {
  std::uint64_t digest = 0;
  for (const char letter : value_->dump()) digest = mix(digest, static_cast<std::uint8_t>(letter));
  return digest;
}

std::string json_text(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace ringlet
