#include "collectives/plan/choice/selector.hpp"

#include "collectives/exec/frame.hpp"
#include "topology/machine.hpp"

namespace ringlet {
namespace {

constexpr std::size_t kMostPrepared = 1024;

/// The most items in a tile, such that every message fits. Zero if none does.
std::size_t items_in_tile(const Demand& demand, DataType type, const Codec* codec, const Load& load,
                          std::size_t longest_message) {
  // A sparse codec selects within each tile, so its tiles must not follow the caches.
  if (demand.encodes_from && codec->traits().sparse)
    longest_message = std::min(longest_message, kLeastTile);
  const int widest_bundle = load.widest_bundle();
  std::size_t room = longest_message / std::max(widest_bundle, 1);
  if (widest_bundle > 0 || demand.encodes_from) room -= std::min(room, sizeof(Frame));
  std::size_t items = std::min<std::size_t>(room, load.tile_for(demand.priced)) /
                      (size_of(type) * demand.priced.widening);
  if (!demand.encodes_from) return items;
  while (items > 0 && longest_payload(*codec, items) > room) items = items * 15 / 16;
  const std::size_t grain = std::max<std::size_t>(codec->traits().block, 1);
  return items < grain ? items : items - items % grain;
}

}  // namespace

std::vector<Price> Selector::candidates(const Signature& signature, const Call& call) {
  const Compression& compression = compression_of(call);
  if (invariant_sums_ && compression.is_lossy()) {
    fail(ErrorCode::invalid_argument,
         "invariant sums (RINGLET_SUMS) take no lossy codec, such as '{}'", compression.text);
  }
  Demand demand(signature, compression, topology_);
  // Whole numbers give the same bits in any order.
  demand.needs_fixed_order =
      invariant_sums_ && shape_of(signature.collective).reduces && signature.type >= DataType::f16;
  const auto objection = [&](const Price& price) -> std::string_view {
    if (demand.encodes_from && price.algorithm->limit == Algorithm::lossless_only)
      return price.algorithm->has_fixed_order
                 ? "takes no codec but lossless"
                 : "takes no codec, since each rank would round the sum in its own way";
    if (items_in_tile(demand, signature.type, compression.codec, *price.load, longest_message_) ==
        0)
      return "needs longer messages than there is room for (RINGLET_TILE)";
    return {};
  };
  const auto all = algorithms_for(signature.collective);
  const Algorithm* asked = signature.algorithm > 0
                               ? &all[signature.algorithm - 1]
                               : overridden(overrides_, signature.collective, demand.priced.bytes);
  if (asked != nullptr && (asked->has_fixed_order || !demand.needs_fixed_order)) {
    const Price price{{}, asked, &model_.load(*asked, demand)};
    if (objection(price).empty()) return {price};
    // The setting is for calls that can take the algorithm.
    if (signature.algorithm > 0)
      fail(ErrorCode::invalid_argument, "the algorithm {} {}", asked->name, objection(price));
  }
  std::vector<Price> prices = model_.prices(demand);
  const Price cheapest = prices.at(0);
  std::erase_if(prices, [&](const Price& price) { return !objection(price).empty(); });
  if (prices.empty()) fail(ErrorCode::invalid_argument, "the call {}", objection(cheapest));
  return prices;
}

const PreparedPlan& Selector::look_up(const Signature& signature, const Call& call) {
  const std::uint64_t digest = signature.digest();
  auto found = prepared_.find(digest);
  if (found == prepared_.end() || found->second.signature != signature) {
    const Price choice = candidates(signature, call)[0];
    const Compression& compression = compression_of(call);
    const Demand demand(signature, compression, topology_);
    const PreparedPlan prepared{
        signature,
        digest,
        choice.algorithm,
        &plan_for(*choice.algorithm, signature, call),
        demand.reducer,
        items_in_tile(demand, signature.type, compression.codec, *choice.load, longest_message_),
        size(),
        demand.encodes_from ? compression.codec : nullptr,
        demand.encodes_from,
        compression.is_lossless ? first_compressed(compression, topology_) : std::nullopt};
    if (prepared_.size() >= kMostPrepared) {
      prepared_.clear();
      last_ = {};
    }
    found = prepared_.insert_or_assign(digest, prepared).first;
  }
  return *(last_[static_cast<std::size_t>(signature.collective)] = &found->second);
}

const Plan& Selector::plan_for(const Algorithm& algorithm, const Signature& signature,
                               const Call& call) {
  Task task{topology_, rank_, signature.root};
  if (signature.collective == Collective::permute)
    std::tie(task.to, task.from) = partners_in(call.destinations, rank_);
  const std::tuple key(&algorithm, task.root, task.to, task.from);
  if (const auto found = plans_.find(key); found != plans_.end()) return found->second;
  Plan plan = algorithm.plan(task);
  if (!ranks_.empty()) plan.renumber_ranks(ranks_);
  return plans_[key] = std::move(plan);
}

}  // namespace ringlet
