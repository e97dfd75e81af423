// Reads, normalises and writes XLA's sharding text.
#include "sharding/text/hlo_text.hpp"

#include <algorithm>
#include <charconv>

#include "sharding/axes.hpp"
#include "sharding/text/shardy_text.hpp"

namespace ringlet {
namespace {

constexpr std::size_t kLongestHlo = 8 << 20;
constexpr int kDeepestTuple = 16;
constexpr int kMostTupleElements = 1 << 16;
constexpr std::size_t kGroupKinds = 3;

/// By HloSharding::Kind. The first three can also be groups.
constexpr std::array<std::string_view, 4> kHloWords = {"replicated", "manual", "unreduced",
                                                       "unknown"};

/// Drops axes of size 1, and merges those that the transposition leaves side by side.
void simplify_iota(std::vector<int>& shape, std::vector<int>& order) {
  const auto remove = [&](int axis) {
    shape.erase(shape.begin() + axis);
    std::erase(order, axis);
    for (int& other : order) other -= other > axis ? 1 : 0;
  };
  for (int axis = static_cast<int>(shape.size()); axis-- > 0;) {
    if (shape[axis] == 1) remove(axis);
  }
  for (std::size_t i = order.size(); i-- > 1;) {
    if (order[i] != order[i - 1] + 1) continue;
    shape[order[i - 1]] *= shape[order[i]];
    remove(order[i]);
  }
}

/// Sorts the numbers in each run of `group`, by putting the axes that vary there in their own
/// order.
void sort_iota_groups(std::vector<int>& shape, std::vector<int>& order, int group) {
  auto first = std::ssize(order);
  while (group > 1 && group % shape[order[first - 1]] == 0) group /= shape[order[--first]];
  if (group > 1) {
    // An axis lies across the runs' ends, so it is cut in two.
    const int axis = order[first - 1];
    if (shape[axis] % group != 0) return;
    shape[axis] /= group;
    shape.insert(shape.begin() + axis + 1, group);
    for (int& other : order) other += other > axis ? 1 : 0;
    order.insert(order.begin() + first, axis + 1);
  }
  std::sort(order.begin() + first, order.end());
}

}  // namespace

class HloSharding::Parser {
 public:
  explicit Parser(std::string_view text) : text_(text) {}

  HloSharding read_all() {
    try {
      if (text_.size() > kLongestHlo) sharding::reject("it is past the limit of 8 MiB");
      HloSharding result = read_braces(0);
      skip_blanks();
      if (at_ < text_.size()) expected("the end");
      return result;
    } catch (const Error& error) {
      sharding::reject("sharding text, character {}: {}", at_ + 1, error.what());
    }
  }

 private:
  [[noreturn]] void expected(std::string_view what) const {
    if (at_ == text_.size()) sharding::reject("expected {}, but the text ends", what);
    std::string found(text_.substr(at_, 24));
    std::ranges::replace_if(
        found, [](char c) { return c < ' ' || c > '~'; }, '?');
    sharding::reject("expected {}, but found \"{}\"", what, found);
  }

  /// Also skips comments, in which XLA numbers every fifth element of a tuple.
  void skip_blanks() {
    for (;;) {
      at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size());
      if (!text_.substr(at_).starts_with("/*")) return;
      const std::size_t end = text_.find("*/", at_ + 2);
      if (end == std::string_view::npos) sharding::reject("the comment has no end");
      at_ = end + 2;
    }
  }

  /// Metadata tells where in a program the sharding came from. It is dropped.
  void skip_metadata() {
    expect("=");
    expect("{");
    bool quoted = false;
    for (int open = 1; open > 0; ++at_) {
      if (at_ == text_.size()) expected("the end of the metadata");
      const char c = text_[at_];
      if (c == '"') quoted = !quoted;
      if (quoted && c == '\\' && at_ + 1 < text_.size()) ++at_;
      if (!quoted) open += c == '{' ? 1 : c == '}' ? -1 : 0;
    }
  }

  bool sees(std::string_view word) {
    skip_blanks();
    return text_.substr(at_).starts_with(word);
  }

  bool accept(std::string_view word) {
    if (!sees(word)) return false;
    at_ += word.size();
    return true;
  }

  void expect(std::string_view word) {
    if (!accept(word)) expected(fmt::format("\"{}\"", word));
  }

  std::optional<Kind> accept_kind(Kind last) {
    for (int kind = 0; kind <= last; ++kind) {
      if (accept(kHloWords[kind])) return static_cast<Kind>(kind);
    }
    return std::nullopt;
  }

  int read_number() {
    int number = 0;
    const bool negative = sees("-");
    const auto end = std::from_chars(text_.data() + at_, text_.data() + text_.size(), number);
    if (negative || end.ec != std::errc()) expected("a number from 0 to 2147483647");
    at_ = end.ptr - text_.data();
    return number;
  }

  std::vector<int> read_numbers(std::size_t most) {
    std::vector<int> numbers;
    do {
      if (numbers.size() == most) sharding::reject("the list has more than {} numbers", most);
      numbers.push_back(read_number());
    } while (accept(","));
    return numbers;
  }

  std::vector<int> read_list(std::string_view open, std::string_view close) {
    expect(open);
    std::vector<int> numbers = read_numbers(sharding::kMostAxes + kGroupKinds);
    expect(close);
    return numbers;
  }

  HloSharding read_braces(int depth) {
    if (depth > kDeepestTuple) sharding::reject("tuples nest more than {} deep", kDeepestTuple);
    if (++elements_ > kMostTupleElements) {
      sharding::reject("there are more than {} shardings", kMostTupleElements);
    }
    expect("{");
    HloSharding result;
    if (const auto kind = accept_kind(unknown)) {
      result.kind_ = *kind;
    } else if (accept("maximal")) {
      result.kind_ = maximal;
      expect("device");
      expect("=");
      result.listed_ = {read_number()};
    } else if (accept("devices")) {
      read_tiled(result);
    } else if (sees("{")) {
      result.kind_ = tuple;
      do result.elements_.push_back(read_braces(depth + 1));
      while (accept(","));
    } else if (sees("}")) {
      result.kind_ = tuple;
    } else {
      expected("replicated, maximal, manual, unknown, unreduced, devices or a tuple");
    }
    if (accept("metadata")) skip_metadata();
    expect("}");
    return result;
  }

  void read_tiled(HloSharding& result) {
    result.kind_ = tiled;
    expect("=");
    result.tiles_ = read_list("[", "]");
    const int count = sharding::count_devices(result.tiles_, "the tile shape");
    accept("<=") ? read_iota(count, result) : read_listed(count, result);
    if (accept("last_tile_dim_replicate")) {
      result.groups_ = {replicated};
    } else if (accept("last_tile_dims")) {
      read_groups(result);
    }
    result.normalise();
  }

  void read_listed(int count, HloSharding& result) {
    result.listed_ = read_numbers(count);
    if (std::ssize(result.listed_) != count) {
      sharding::reject("{} tiles need as many devices, not {}", count, result.listed_.size());
    }
    std::vector<int> sorted = result.listed_;
    std::ranges::sort(sorted);
    const auto twice = std::ranges::adjacent_find(sorted);
    if (twice != sorted.end()) sharding::reject("device {} is listed twice", *twice);
  }

  void read_iota(int count, HloSharding& result) {
    result.iota_shape_ = read_list("[", "]");
    const int devices = sharding::count_devices(result.iota_shape_, "the iota shape");
    if (devices != count) sharding::reject("{} tiles need as many devices, not {}", count, devices);
    const std::vector<int> axes = sharding::first_numbers(result.iota_shape_.size());
    result.iota_order_ = accept("T") ? read_list("(", ")") : axes;
    if (!std::ranges::is_permutation(result.iota_order_, axes)) {
      sharding::reject("T({}) must name each of the {} axes once",
                       fmt::join(result.iota_order_, ","), axes.size());
    }
  }

  void read_groups(HloSharding& result) {
    expect("=");
    expect("{");
    do {
      const auto kind = accept_kind(unreduced);
      if (!kind) expected("replicated, manual or unreduced");
      if (std::ranges::count(result.groups_, *kind) > 0) {
        sharding::reject("{} is listed twice", kHloWords[*kind]);
      }
      result.groups_.push_back(*kind);
    } while (accept(","));
    expect("}");
    if (result.groups_.size() > result.tiles_.size()) {
      sharding::reject("there are {} last_tile_dims, but the tile shape has only {}",
                       result.groups_.size(), result.tiles_.size());
    }
  }

  std::string_view text_;
  std::size_t at_ = 0;
  int elements_ = 0;
};

HloSharding::HloSharding(std::string_view text) : HloSharding(Parser(text).read_all()) {}

void HloSharding::normalise() {
  const auto rank = std::ssize(tiles_) - std::ssize(groups_);
  for (auto group = std::ssize(groups_); group-- > 0;) {
    if (tiles_[rank + group] > 1) continue;
    tiles_.erase(tiles_.begin() + rank + group);
    groups_.erase(groups_.begin() + group);
  }
  if (groups_.size() <= 1 && std::count(tiles_.begin(), tiles_.begin() + rank, 1) == rank) {
    const Kind whole = groups_.empty() ? replicated : groups_.front();
    *this = HloSharding();
    kind_ = whole;
    return;
  }
  const int replicas = !groups_.empty() && groups_.back() == replicated ? tiles_.back() : 1;
  for (auto group = listed_.begin(); group != listed_.end(); group += replicas) {
    std::sort(group, group + replicas);
  }
  if (!listed_.empty()) return;
  simplify_iota(iota_shape_, iota_order_);
  sort_iota_groups(iota_shape_, iota_order_, replicas);
  simplify_iota(iota_shape_, iota_order_);
}

std::vector<int> HloSharding::devices() const {
  return iota_shape_.empty() ? listed_ : sharding::transposed_numbers(iota_shape_, iota_order_);
}

std::string HloSharding::text() const {
  if (kind_ <= unknown) return fmt::format("{{{}}}", kHloWords[kind_]);
  if (kind_ == maximal) return fmt::format("{{maximal device={}}}", listed_.front());
  std::vector<std::string> parts;
  parts.reserve(elements_.size() + groups_.size());
  for (const HloSharding& element : elements_) {
    const bool numbered = !parts.empty() && parts.size() % 5 == 0;
    parts.push_back((numbered ? fmt::format("/*index={}*/", parts.size()) : "") + element.text());
  }
  if (kind_ == tuple) return fmt::format("{{{}}}", fmt::join(parts, ", "));

  std::string text =
      fmt::format("{{devices=[{}]{}", fmt::join(tiles_, ","), fmt::join(listed_, ","));
  if (!iota_shape_.empty()) text += fmt::format("<=[{}]", fmt::join(iota_shape_, ","));
  if (iota_shape_.size() > 1) text += fmt::format("T({})", fmt::join(iota_order_, ","));
  if (groups_ == std::vector{replicated}) return text + " last_tile_dim_replicate}";
  for (const Kind group : groups_) parts.emplace_back(kHloWords[group]);
  if (!parts.empty()) text += fmt::format(" last_tile_dims={{{}}}", fmt::join(parts, ", "));
  return text + "}";
}

std::string normalise_hlo(std::string_view text) {
  return sharding::is_shardy(text) ? sharding::normalise_shardy(text) : HloSharding(text).text();
}

}  // namespace ringlet
