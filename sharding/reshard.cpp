#include <cstring>

#include "base/hash.hpp"
#include "collectives/api/failure_scope.hpp"
#include "sharding/move_runner.hpp"
#include "sharding/router.hpp"

namespace ringlet {
namespace sharding {
namespace {

std::uint64_t digest_of(const Sharding& layout) {
  Splits lists = layout.spec();
  lists.insert(lists.end(), {layout.partial(), layout.mesh().shape(), layout.mesh().device_ids()});
  auto digest = static_cast<std::uint64_t>(layout.uneven());
  for (const std::vector<int>& list : lists) {
    digest = mix(digest, list.size());
    for (const int number : list) digest = mix(digest, number);
  }
  return digest;
}

/// Ranks that disagree would make calls on different communicators, where none could notice.
void check_agreement(Communicator& world, const Sharding& from, const Sharding& to,
                     const TensorShape& shape, DataType type) {
  std::uint64_t mine = mix(mix(digest_of(from), digest_of(to)), static_cast<int>(type));
  mine = mix(mine, from.mesh() == to.mesh() ? 1 : 0);
  for (const std::size_t length : shape) mine = mix(mine, length);
  std::vector<std::uint64_t> all(world.size());
  world.run(all_gather(&mine, all.data(), 1, DataType::u64));
  for (int rank = 0; rank < world.size(); ++rank) {
    if (all[rank] == mine) continue;
    throw Error(ErrorCode::mismatch,
                fmt::format("reshard: rank {} passed [{}] x {} from {} to {}, but rank {} differs "
                            "in that or in a mesh",
                            world.rank(), fmt::join(shape, ","), name_of(type), from.text(),
                            to.text(), rank),
                {rank});
  }
}

std::size_t count_on(int device, const Sharding& layout, const TensorShape& shape) {
  return layout.mesh().contains(device) ? volume(layout.slice(shape, device)) : 0;
}

}  // namespace
}  // namespace sharding

std::string_view name_of(Move::Kind kind) {
  constexpr std::array<std::string_view, 7> kNames = {
      "slice", "all_gather", "all_to_all", "reduce_scatter", "allreduce", "permute", "exchange"};
  return kNames.at(kind);
}

std::vector<Move> plan_reshard(const Cluster& cluster, const Sharding& source,
                               const Sharding& target, const TensorShape& shape, DataType type) {
  for (const Sharding* layout : {&source, &target}) {
    sharding::check_shape(*layout, shape);
    sharding::check_ranks(layout->mesh(), cluster.size());
    if (type == DataType::byte && !layout->partial().empty()) {
      sharding::reject("the layout {} is a sum, but bytes cannot be added", layout->text());
    }
  }
  sharding::Prices prices(cluster);
  return sharding::Router(prices, shape, type).route(source, target);
}

struct Reshard::State {
  Communicator world;
  std::vector<Move> moves;
  std::size_t item_bytes = 0;
  std::size_t input_count = 0;
  std::size_t output_count = 0;
  std::vector<sharding::MoveRunner> runners;
  std::array<sharding::Scratch, 2> between;  ///< Intermediate results alternate between these.
};

Reshard::Reshard(Communicator& world, const Sharding& source, const Sharding& target,
                 const TensorShape& shape, DataType type)
    : state_(std::make_unique<State>()) {
  using namespace sharding;
  check_agreement(world, source, target, shape, type);
  const Cluster cluster(world);
  const std::vector<Place> places = places_in(cluster);
  State& state = *state_;
  state.world = FailureScope::tie(world.duplicate(), world);
  state.moves = plan_reshard(cluster, source, target, shape, type);
  state.item_bytes = size_of(type);
  state.input_count = count_on(world.rank(), source, shape);
  state.output_count = count_on(world.rank(), target, shape);

  std::array<std::size_t, 2> longest{};
  state.runners.reserve(state.moves.size());
  for (std::size_t i = 0; i < state.moves.size(); ++i) {
    const Sharding& before = i == 0 ? source : state.moves[i - 1].result;
    state.runners.emplace_back(state.world, places, before, state.moves[i], shape, type);
    if (i > 0) longest[i % 2] = std::max(longest[i % 2], count_on(world.rank(), before, shape));
  }
  for (const int i : {0, 1}) state.between[i] = make_scratch(longest[i] * state.item_bytes);
}

Reshard::Reshard(Reshard&& other) noexcept = default;
Reshard& Reshard::operator=(Reshard&& other) noexcept = default;
Reshard::~Reshard() = default;

const std::vector<Move>& Reshard::moves() const { return state_->moves; }
std::size_t Reshard::input_count() const { return state_->input_count; }
std::size_t Reshard::output_count() const { return state_->output_count; }

void Reshard::run(const void* input, void* output) {
  State& state = *state_;
  const auto addresses = [&](const void* buffer, std::size_t count, std::string_view role) {
    if (buffer == nullptr && count > 0) sharding::reject("reshard: the {} is null", role);
    const auto start = reinterpret_cast<std::uintptr_t>(buffer);
    return Interval{start, start + count * state.item_bytes};
  };
  const Interval read = addresses(input, state.input_count, "input");
  const Interval written = addresses(output, state.output_count, "output");
  if (state.runners.empty() && input == output) return;
  if (sharding::overlap(read, written).size() > 0) {
    sharding::reject("reshard: the input and the output overlap");
  }
  if (state.runners.empty() && written.size() > 0) std::memcpy(output, input, written.size());

  try {
    const auto* source = static_cast<const std::byte*>(input);
    for (std::size_t i = 0; i < state.runners.size(); ++i) {
      const bool last = i + 1 == state.runners.size();
      std::byte* target = last ? static_cast<std::byte*>(output) : state.between[(i + 1) % 2].get();
      state.runners[i].run(source, target);
      source = target;
    }
  } catch (const std::exception& error) {
    // Otherwise the ranks of this rank's other groups would keep waiting for it.
    state.world.abort(error.what());
    throw;
  }
}

}  // namespace ringlet
