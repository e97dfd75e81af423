// Reads and writes text such as #sdy.sharding<@mesh, [{"a", "b"}, {?}p1], unreduced={"c"}>.
#include "sharding/text/shardy_text.hpp"

#include <charconv>
#include <set>

#include "base/text.hpp"
#include "sharding/axes.hpp"

namespace ringlet {
namespace sharding {
namespace {

constexpr std::string_view kOne = "#sdy.sharding", kSeveral = "#sdy.sharding_per_value";

struct AxisPart {
  std::string name;
  std::string part = {};  ///< Such as ":(1)2". Empty is the whole axis.
};

struct AxisList {
  std::vector<AxisPart> axes;
  bool is_open = false;
  std::string priority = {};
};

struct Shardy {
  std::string mesh;  ///< "@name", or a whole mesh.
  std::vector<std::pair<std::string, int>> own_axes = {};
  std::vector<AxisList> dimensions = {};
  AxisList replicated = {};
  AxisList unreduced = {};
};

/// As MLIR escapes a string.
std::string quoted(std::string_view name) {
  std::string text = "\"";
  for (const unsigned char c : name)
    text += c == '\\'                        ? "\\\\"
            : c == '"' || c < ' ' || c > '~' ? fmt::format("\\{:02X}", c)
                                             : std::string(1, c);
  return text + '"';
}

std::string text_of(const AxisList& list) {
  std::vector<std::string> words;
  for (const auto& [name, part] : list.axes) words.push_back(quoted(name) + part);
  if (list.is_open) words.emplace_back("?");
  return fmt::format("{{{}}}{}", fmt::join(words, ", "), list.priority);
}

std::string text_of(const Shardy& one) {
  std::vector<std::string> dimensions(one.dimensions.size());
  std::ranges::transform(one.dimensions, dimensions.begin(),
                         [](const AxisList& list) { return text_of(list); });
  return fmt::format("<{}, [{}]{}{}>", one.mesh, fmt::join(dimensions, ", "),
                     one.replicated.axes.empty() ? "" : ", replicated=" + text_of(one.replicated),
                     one.unreduced.axes.empty() ? "" : ", unreduced=" + text_of(one.unreduced));
}

class ShardyReader {
 public:
  explicit ShardyReader(std::string_view text) : text_(text) {
    if (text.size() > (8 << 20)) reject("sharding text: it is past the limit of 8 MiB");
    is_list = takes(kSeveral);
    if (is_list) {
      expect("<");
      list("[", "]", 1 << 16, [&] { all.push_back(sharding()); });
      expect(">");
    } else {
      takes(kOne);
      all.push_back(sharding());
    }
    if (!trim(text_.substr(at_)).empty()) expected("the end");
  }

  bool is_list;
  std::vector<Shardy> all;

 private:
  [[noreturn]] void expected(std::string_view what) const {
    reject("sharding text, character {}: expected {}", at_ + 1, what);
  }
  bool takes(std::string_view word) {
    at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size());
    const bool is_there = text_.substr(at_).starts_with(word);
    at_ += is_there ? word.size() : 0;
    return is_there;
  }
  void expect(std::string_view word) {
    if (!takes(word)) expected(word);
  }
  void list(std::string_view open, std::string_view close, std::size_t most,
            const std::function<void()>& item) {
    expect(open);
    for (std::size_t count = 0; !takes(close); ++count) {
      if (count == most) expected(fmt::format("at most {} entries", most));
      if (count > 0) expect(",");
      item();
    }
  }
  int number() {
    takes("");
    int value = -1;
    at_ =
        std::from_chars(text_.data() + at_, text_.data() + text_.size(), value).ptr - text_.data();
    if (value < 0) expected("a number");
    return value;
  }
  std::string name() {
    expect("\"");
    std::string read;
    for (; at_ < text_.size() && text_[at_] != '"'; ++at_) {
      unsigned char byte = text_[at_];
      if (byte == '\\' && at_ + 2 < text_.size()) {
        const char* const digits = &text_[++at_];
        const bool is_hexadecimal = std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
        is_hexadecimal ? void(++at_) : void(byte = *digits);
      }
      read += static_cast<char>(byte);
    }
    expect("\"");
    return read;
  }

  AxisList axes() {
    AxisList read;
    list("{", "}", kMostAxes + 1, [&] {
      if (read.is_open) expected("} after ?");
      if ((read.is_open = takes("?"))) return;
      AxisPart& axis = read.axes.emplace_back(AxisPart{name()});
      if (takes(":")) {
        expect("(");
        const int before = number();
        expect(")");
        axis.part = fmt::format(":({}){}", before, number());
      }
      if (!used_.insert(quoted(axis.name) + axis.part).second) expected("each axis only once");
    });
    if (takes("p")) read.priority = fmt::format("p{}", number());
    return read;
  }

  void read_mesh(Shardy& read) {
    if (takes("@")) {
      const std::size_t end = std::min(text_.find_first_of(", >", at_), text_.size());
      if (end == at_) expected("a mesh's name");
      read.mesh = fmt::format("@{}", text_.substr(at_, end - at_));
      at_ = end;
      return;
    }
    if (!takes("mesh<")) expected("@ and a mesh's name, or mesh<");
    std::vector<std::string> words;
    list("[", "]", kMostAxes, [&] {
      const std::string axis = name();
      expect("=");
      words.push_back(
          fmt::format("{}={}", quoted(axis), read.own_axes.emplace_back(axis, number()).second));
    });
    expect(">");
    read.mesh = fmt::format("mesh<[{}]>", fmt::join(words, ", "));
  }

  Shardy sharding() {
    Shardy read;
    used_.clear();
    expect("<");
    read_mesh(read);
    expect(",");
    list("[", "]", kMostAxes, [&] { read.dimensions.push_back(axes()); });
    while (takes(",")) {
      AxisList* const which = takes("replicated")  ? &read.replicated
                              : takes("unreduced") ? &read.unreduced
                                                   : nullptr;
      if (which == nullptr || !which->axes.empty()) expected("replicated or unreduced, once each");
      expect("=");
      *which = axes();
    }
    expect(">");
    return read;
  }

  std::string_view text_;
  std::size_t at_ = 0;
  std::set<std::string> used_;
};

MeshAxes whole_axes(const AxisList& list) {
  MeshAxes axes;
  for (const auto& [name, part] : list.axes) {
    if (!part.empty())
      reject("the sharding text has a part of the axis {}; use a mesh that has it as an axis",
             quoted(name));
    axes.push_back(name);
  }
  return axes;
}

}  // namespace

bool is_shardy(std::string_view text) {
  return trim(text).starts_with('#') || trim(text).starts_with('<');
}

std::string normalise_shardy(std::string_view text) {
  const ShardyReader read(text);
  std::vector<std::string> texts(read.all.size());
  std::ranges::transform(read.all, texts.begin(), [](const Shardy& one) { return text_of(one); });
  return read.is_list ? fmt::format("{}<[{}]>", kSeveral, fmt::join(texts, ", "))
                      : std::string(kOne) + texts[0];
}

Sharding from_shardy(std::string_view text, const Mesh& mesh, std::optional<std::size_t> ndim) {
  const ShardyReader read(text);
  if (read.all.size() != 1) reject("the sharding text is for {} values; pass one", read.all.size());
  const Shardy& one = read.all[0];
  if (ndim && *ndim != one.dimensions.size())
    reject("the sharding text is for a tensor of {} dimensions, not {}", one.dimensions.size(),
           *ndim);
  for (std::size_t axis = 0; axis < one.own_axes.size(); ++axis) {
    if (one.own_axes.size() != mesh.shape().size() ||
        one.own_axes[axis] != std::pair(mesh.axis_names()[axis], mesh.shape()[axis]))
      reject("the sharding text has another mesh");
  }
  PartitionSpec spec(one.dimensions.size());
  std::ranges::transform(one.dimensions, spec.begin(), whole_axes);
  return {mesh, spec, whole_axes(one.unreduced)};
}

}  // namespace sharding

std::string Sharding::shardy() const {
  const auto named = [&](const std::vector<int>& axes) {
    sharding::AxisList list;
    for (const int axis : axes) list.axes.push_back({mesh_.axis_names()[axis]});
    return list;
  };
  if (mesh_.axis_names().empty())
    sharding::reject("Shardy's text needs a mesh whose axes have names");
  sharding::Shardy one{.mesh = "@mesh", .unreduced = named(partial_)};
  for (const std::vector<int>& axes : spec_) one.dimensions.push_back(named(axes));
  return std::string(sharding::kOne) + text_of(one);
}

}  // namespace ringlet
