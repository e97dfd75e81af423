#include "collectives/plan/choice/overrides.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "collectives/call/shape.hpp"

namespace ringlet {
namespace {

/// What stands before and after the first separator. With none, all of it stands before.
std::pair<std::string_view, std::string_view> cut_at(char separator, std::string_view text) {
  const std::size_t at = std::min(text.find(separator), text.size());
  return {trim(text.substr(0, at)), trim(text.substr(std::min(at + 1, text.size())))};
}

void parse_entry(std::string_view entry, Overrides& overrides) {
  auto [calls, name] = cut_at('=', entry);
  if (entry.find('=') == std::string_view::npos) std::swap(calls, name);
  const auto [named, range] = cut_at(':', calls);
  const auto [least, most] = cut_at('-', range);
  if (name.empty() || (!range.empty() && range.find('-') == std::string_view::npos)) {
    fail(ErrorCode::invalid_argument,
         "'{}' is not like ring, allreduce=ring or allreduce:64k-4M=ring", entry);
  }
  const std::uint64_t least_bytes = least.empty() ? 0 : parse_bytes(least);
  const std::uint64_t most_bytes = most.empty() ? UINT64_MAX : parse_bytes(most);
  if (least_bytes > most_bytes) fail(ErrorCode::invalid_argument, "the range '{}' is empty", range);

  // A collective stands for its v-form too.
  const Collective wanted = named.empty() ? Collective{} : collective_named(named);
  std::vector<std::string_view> known;
  for (std::size_t i = 0; i < kCollectives; ++i) {
    const auto collective = static_cast<Collective>(i);
    const Shape& shape = shape_of(collective);
    if (!named.empty() && wanted != collective && !(shape.listed && wanted == shape.family))
      continue;
    if (name == kAdaptive) overrides.push_back({collective, least_bytes, most_bytes, nullptr});
    for (const Algorithm& algorithm : algorithms_for(collective)) {
      if (algorithm.name == name)
        overrides.push_back({collective, least_bytes, most_bytes, &algorithm});
      if (std::ranges::count(known, algorithm.name) == 0) known.push_back(algorithm.name);
    }
  }
  known.push_back(kAdaptive);
  if (std::ranges::count(known, name) == 0) {
    fail(ErrorCode::invalid_argument, "unknown algorithm '{}'; choose from {}", name,
         fmt::join(known, ", "));
  }
}

}  // namespace

Overrides parse_overrides(std::string_view text) {
  Overrides overrides;
  for (const std::string_view entry : split(text, ',')) parse_entry(entry, overrides);
  return overrides;
}

const Algorithm* overridden(const Overrides& overrides, Collective collective,
                            std::uint64_t bytes) {
  const auto found = std::find_if(overrides.rbegin(), overrides.rend(), [&](const Override& entry) {
    return entry.collective == collective && entry.least_bytes <= bytes &&
           bytes <= entry.most_bytes;
  });
  return found == overrides.rend() ? nullptr : found->algorithm;
}

}  // namespace ringlet
