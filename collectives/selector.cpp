#include "collectives/selector.hpp"

#include "base/text.hpp"

namespace ringlet {
namespace {

/// The size to choose by: the buffer's, or a block's.
std::uint64_t bytes_of(const Signature& signature, int size) {
  // Counts that not all ranks know must not sway the choice.
  constexpr std::uint64_t kUnknownBlock = 64 << 10;
  const Shape& shape = shape_of(signature.collective);
  const std::uint64_t bytes = signature.count * size_of(signature.type);
  if (!shape.listed) return bytes;
  return signature.collective == Collective::all_to_all_v ? kUnknownBlock : bytes / size;
}

// Where data flows one way, a rank idles until the first tile comes. That time grows with the tile,
// and the messages' overhead with their number, so the best tile goes with the root of the size.
std::size_t pipeline_tile(const Signature& signature, const Topology& topology) {
  const Shape& shape = shape_of(signature.collective);
  if (shape.rooted == Shape::no_root || shape.listed) return SIZE_MAX;
  const int overhead = topology.hosts().size() > 1 ? 14 : 11;  // A message's, as log2 of bytes.
  const int size = std::bit_width(signature.count * size_of(signature.type));
  return std::size_t{1} << std::max(overhead + 3, (size + overhead) / 2);
}

}  // namespace

Overrides parse_overrides(std::string_view text) {
  Overrides overrides{};
  for (const std::string_view entry : split(text, ',')) {
    const auto words = split(entry, '=');
    if (words.size() != (entry.find('=') == std::string_view::npos ? 1 : 2)) {
      fail(ErrorCode::invalid_argument, "'{}' is not like ring or allreduce=ring", entry);
    }
    // A collective stands for its v-form too.
    const bool for_all = words.size() == 1;
    const Collective named = for_all ? Collective{} : collective_named(words[0]);
    std::vector<std::string_view> known;
    for (std::size_t i = 0; i < kCollectives; ++i) {
      const auto collective = static_cast<Collective>(i);
      const Shape& shape = shape_of(collective);
      if (!for_all && named != collective && !(shape.listed && named == shape.family)) continue;
      for (const Algorithm& algorithm : algorithms_for(collective)) {
        if (algorithm.name == words.back()) overrides[i] = &algorithm;
        if (std::ranges::count(known, algorithm.name) == 0) known.push_back(algorithm.name);
      }
    }
    if (std::ranges::count(known, words.back()) == 0) {
      fail(ErrorCode::invalid_argument, "unknown algorithm '{}'; choose from {}", words.back(),
           fmt::join(known, ", "));
    }
  }
  return overrides;
}

Recipe Selector::make_recipe(const Signature& signature, const Call& call) {
  Reducer reducer;
  if (shape_of(signature.collective).reduces) {
    reducer = find_reducer(signature.type, signature.op);
    if (reducer.combine == nullptr) {
      fail(ErrorCode::invalid_argument, "the type {} has no operator {}", name_of(signature.type),
           name_of(signature.op));
    }
  }
  const Algorithm& algorithm =
      choose(signature, std::max<std::size_t>(1, reducer.partial_size / size_of(signature.type)));
  Task task{topology_, rank_, signature.root};
  if (signature.collective == Collective::permute) {
    std::tie(task.to, task.from) = partners_in(call.destinations, rank_);
  }
  const std::tuple key(&algorithm, task.root, task.to, task.from);
  auto plan = plans_.find(key);
  if (plan == plans_.end()) plan = plans_.emplace(key, algorithm.plan(task)).first;
  return {signature,  signature.digest(),
          &algorithm, &plan->second,
          reducer,    std::min(largest_tile_, pipeline_tile(signature, topology_))};
}

const Algorithm& Selector::choose(const Signature& signature, std::size_t widening) {
  const auto index = static_cast<std::size_t>(signature.collective);
  const auto candidates = algorithms_for(signature.collective);
  if (signature.algorithm > 0) return candidates[signature.algorithm - 1];
  if (overrides_[index] != nullptr) return *overrides_[index];
  if (candidates.size() == 1) return candidates[0];

  std::vector<Load>& loads = loads_[static_cast<std::size_t>(candidates[0].family)];
  while (loads.size() < candidates.size()) loads.emplace_back(candidates[loads.size()], topology_);
  const std::uint64_t bytes = bytes_of(signature, topology_.size());
  std::pair<std::uint64_t, std::size_t> cheapest(UINT64_MAX, 0);
  for (std::size_t i = 0; i < loads.size(); ++i) {
    cheapest = std::min(cheapest, {loads[i].price(bytes, widening), i});
  }
  return candidates[cheapest.second];
}

}  // namespace ringlet
