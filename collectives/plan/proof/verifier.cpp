#include "collectives/plan/proof/verifier.hpp"

#include "collectives/call/arguments.hpp"
#include "collectives/plan/proof/strided.hpp"
#include "collectives/plan/proof/symbols.hpp"
#include "transport/flow/channel.hpp"

namespace ringlet {
namespace {

constexpr int kMostTiles = 3;
constexpr int kUnequal = 0;

struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct PackedPlan {
  StridedSteps steps;
  int blocks;
  int scratch_blocks;
  int widest_bundle;
};

class Run {
 public:
  Run(std::span<PackedPlan> plans, const Claim& claim, int tiles, bool in_place)
      : plans_(plans), claim_(claim), tiles_(tiles), in_place_(in_place) {}

  /// Returns the most encodings.
  int check() {
    for (me_ = 0; me_ < size_; ++me_) {
      const PackedPlan& plan = plans_[me_];
      ranks_[me_].memory.resize(static_cast<std::size_t>(blocks_ + plan.scratch_blocks) * passes_);
      require(plan.blocks == plans_[0].blocks && plan.widest_bundle == plans_[0].widest_bundle,
              "cuts other blocks or tiles");
      fetch();
    }
    for (bool moved = true; std::exchange(moved, false);) {
      for (me_ = 0; me_ < size_; ++me_) {
        while (ranks_[me_].tile < passes_ && try_step()) moved = true;
      }
    }
    for (me_ = 0; me_ < size_; ++me_) require(ranks_[me_].tile == passes_, "waits forever");
    for (int to = 0; to < size_; ++to) {
      for (me_ = 0; me_ < size_; ++me_)
        require(channels_.messages(me_, to) == 0, "sends a message that is never received");
    }
    for (me_ = 0; me_ < size_; ++me_) check_output();
    return encodings_;
  }

 private:
  struct State {
    int tile = 0;
    int number = 0;
    std::vector<Step> steps;  // The next one, or those of the next bundle that have this tile.
    std::size_t count = 0;    // How many of them. The others are kept for their memory.
    int read = 0;
    std::vector<Symbol> memory;  // The output's blocks and then scratch, by tile.
  };

  void require(bool holds, std::string_view fault) const {
    if (holds) [[likely]]
      return;
    const State& state = ranks_[me_];
    const std::string where = state.tile < passes_ ? fmt::format(" at step {}", state.number) : "";
    throw Fault(fmt::format("rank {}{} {}{}", me_, where, fault, in_place_ ? " (in place)" : ""));
  }

  bool has(Place place) const {
    if (place.area == Place::scratch)
      return place.block >= 0 && place.block < plans_[me_].scratch_blocks;
    const bool input = place.area == Place::input;
    switch (input ? shape_.input_on(me_, claim_.root) : shape_.output_on(me_, claim_.root)) {
      case Shape::whole: return place.block >= 0 && place.block < plans_[0].blocks;
      case Shape::per_rank: return place.block >= 0 && place.block < size_;
      case Shape::own: return place.block == me_;
      default: return false;
    }
  }

  /// Blocks that the call makes equally long have the same key.
  std::uint64_t length_key(Place place) const {
    if (shape_.family != Collective::all_to_all) return mix(0, place.block);
    if (claim_.equal_blocks) return 1;
    if (in_place_) return mix(std::min(me_, place.block), std::max(me_, place.block));
    return place.area == Place::input ? mix(me_, place.block) : mix(place.block, me_);
  }
  std::uint32_t length_of(Place place, int tile) const { return mix(length_key(place), tile) | 1; }
  int tiles_in(Place place) const {
    return tiles_ != kUnequal ? tiles_ : 1 + static_cast<int>(length_key(place) % kMostTiles);
  }
  static std::uint64_t input_of(int rank, int block, int tile) {
    return mix(mix(mix(1, rank), block), tile);
  }

  Symbol& cell(Place place, int tile) {
    const int block = place.block + (place.area == Place::scratch ? blocks_ : 0);
    return ranks_[me_].memory[block * passes_ + tile];
  }

  Symbol load(Place place, int tile) {
    require(has(place), "reads a block that it does not have");
    if ((place.area != Place::input || in_place_) && cell(place, tile).length != 0)
      return cell(place, tile);
    require(place.area == Place::input, "reads a block that was never written");
    const std::uint64_t input = input_of(me_, place.block, tile);
    return {input, static_cast<std::uint32_t>(input), length_of(place, tile), 1};
  }

  void store(const Step& step, int tile, const Symbol& value) {
    require(step.store.area != Place::input, "writes its input");
    require(has(step.store), "writes a block that it does not have");
    Symbol& place = cell(step.store, tile);
    if (step.store.area == Place::output) {
      require(!shape_.reduces || value.terms == size_, "stores an unfinished value in its output");
    } else {
      require(place.terms != 1 || value.terms == 1, "widens an input where it lies");
    }
    place = value;
  }

  bool is_ready(const Step& step) {
    const auto is_new = [&](int peer) {
      return peer != me_ && peer >= 0 && peer < size_ && std::exchange(seen_[peer], look_) != look_;
    };
    ++look_;
    for (const Source& source : step.sources) {
      if (!source.is_message()) continue;
      require(is_new(source.peer), "receives from a wrong or repeated rank");
      if (channels_.messages(source.peer, me_) == 0) return false;
    }
    ++look_;
    return std::ranges::all_of(step.sends, [&](int peer) {
      require(is_new(peer), "sends to a wrong or repeated rank");
      return channels_.messages(me_, peer) < kChannelDepth;
    });
  }

  Symbol receive(int from, const Step& step, int tile, bool is_last) {
    const SymbolChannels::Parcel parcel = channels_.pop(from, me_);
    require(parcel.in_bundle == (step.bundle > 0) && parcel.is_last == is_last,
            "expects another bundle");
    if (parcel.lent.area != Place::none && !claim_.encodes_from) {
      const int reader = std::exchange(me_, from);
      require(load(parcel.lent, tile).sum == parcel.value.sum,
              "overwrites a block that it has lent");
      me_ = reader;
    }
    return parcel.value;
  }

  void run_step(const Step& step, int tile, bool is_last) {
    require(step.sources.size() <= 1 || shape_.reduces, "combines data that should only move");
    require(std::ssize(step.sources) <= size_, "has more sources than there are ranks");
    Symbol value{.length = length_of(step.shape, tile)};
    for (const Source& source : step.sources) {
      const Symbol term = source.is_message() ? receive(source.peer, step, tile, is_last)
                                              : load(source.place, tile);
      require(term.length == value.length, "takes one block for another");
      value.order = value.terms == 0 ? term.order : mix(value.order, term.order);
      value.sum += term.sum;
      value.terms += term.terms;
      value.encodings = std::max(value.encodings, term.encodings);
    }
    if (step.is_encoded(claim_.encodes_from)) {
      value.order = mix(value.order, ~me_);  // Each rank may round in its own way.
      ++value.encodings;
    }
    if (step.store.area != Place::none) store(step, tile, value);
    for (const int peer : step.sends) {
      channels_.push(me_, peer,
                     {value, step.lendable[in_place_ ? 1 : 0], step.bundle > 0, is_last});
    }
  }

  /// Moves on to the next step or bundle that has this tile, in this pass or a later one.
  void fetch() {
    State& state = ranks_[me_];
    state.count = 0;
    for (bool more = true; more && state.tile < passes_;) {
      if (state.count == state.steps.size()) state.steps.emplace_back();
      Step& step = state.steps[state.count];
      if (state.count == 0) state.number = state.read;
      if (!plans_[me_].steps.read(step)) {
        require(std::exchange(state.read, 0) > 0 && state.count == 0,
                "has no steps, or half a bundle");
        ++state.tile;
        continue;
      }
      ++state.read;
      require(has(step.shape), "has a step of no known length");
      require(step.bundle <= plans_[me_].widest_bundle, "has a wider bundle than it says");
      if (state.tile < tiles_in(step.shape)) ++state.count;
      more = state.count == 0 || step.bundle > 1;
    }
  }

  bool try_step() {
    const State& state = ranks_[me_];
    if (!is_ready(state.steps[0])) return false;
    for (std::size_t i = 0; i < state.count; ++i) {
      require(has_same_peers(state.steps[i], state.steps[0]), "bundles steps with different peers");
      run_step(state.steps[i], state.tile, i + 1 == state.count);
    }
    fetch();
    return true;
  }

  static bool has_same_peers(const Step& a, const Step& b) {
    return a.sends == b.sends &&
           std::ranges::equal(a.sources, b.sources, {}, &Source::peer, &Source::peer);
  }

  std::uint64_t expected(int block, int tile) {
    if (shape_.reduces) {
      std::uint64_t& sum = totals_[block * passes_ + tile];
      for (int rank = sum == 0 ? 0 : size_; rank < size_; ++rank)
        sum += input_of(rank, block, tile);
      return sum;
    }
    if (shape_.family == Collective::all_to_all) return input_of(block, me_, tile);
    if (shape_.rooted == Shape::from_root) return input_of(claim_.root, block, tile);
    if (shape_.family != Collective::permute) return input_of(block, block, tile);
    const int source = partners_in(claim_.destinations, me_).second;
    return source == kNobody ? 0 : input_of(source, block, tile);
  }

  void check_output() {
    for (int block = 0; block < blocks_; ++block) {
      const Place place{Place::output, block};
      for (int tile = 0; has(place) && tile < tiles_in(place); ++tile) {
        const Symbol value = load(place, tile);
        require(value.sum == expected(block, tile), "has a wrong block in its output");
        Symbol& earlier = results_[block * passes_ + tile];
        require(earlier.length == 0 || earlier.sum != value.sum || earlier.order == value.order,
                "adds in another order than an earlier rank");
        earlier = value;
        encodings_ = std::max<int>(encodings_, value.encodings);
      }
    }
  }

  std::span<PackedPlan> plans_;
  const Claim& claim_;
  const int tiles_;
  const bool in_place_;
  const Shape& shape_ = shape_of(claim_.collective);
  const int size_ = static_cast<int>(plans_.size());
  const int blocks_ = shape_.input == Shape::whole ? plans_[0].blocks : size_;
  const int passes_ = tiles_ == kUnequal ? kMostTiles : tiles_;

  int me_ = 0;
  std::vector<State> ranks_ = std::vector<State>(size_);
  SymbolChannels channels_{size_};

  std::uint64_t look_ = 0;
  std::vector<std::uint64_t> seen_ =
      std::vector<std::uint64_t>(size_);  // The last look at each rank.
  std::vector<std::uint64_t> totals_ = std::vector<std::uint64_t>(blocks_ * passes_);
  std::vector<Symbol> results_ = std::vector<Symbol>(blocks_ * passes_);
  int encodings_ = 0;
};

}  // namespace

Verdict verify(int ranks, const std::function<Plan(int rank)>& plan_of, const Claim& claim) {
  std::vector<PackedPlan> plans;
  plans.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    const Plan plan = plan_of(rank);
    plans.push_back(
        {StridedSteps(plan.steps), plan.blocks, plan.scratch_blocks, plan.widest_bundle});
  }
  Verdict verdict;
  try {
    for (const bool in_place : {false, true}) {
      for (const int tiles : {1, kMostTiles, kUnequal}) {
        if (tiles == 1 || ranks <= 64)
          verdict.encodings = Run(plans, claim, tiles, in_place).check();
      }
    }
  } catch (const Fault& fault) {
    verdict.fault = fault.what();
  }
  return verdict;
}

Verdict verify(const Algorithm& algorithm, const Topology& topology, Claim claim) {
  claim.equal_blocks = algorithm.limit == Algorithm::equal_blocks_only;
  const auto plan_of = [&](int rank) {
    Task task{topology, rank, claim.root};
    if (!claim.destinations.empty())
      std::tie(task.to, task.from) = partners_in(claim.destinations, rank);
    return algorithm.plan(task);
  };
  return verify(topology.size(), plan_of, claim);
}

}  // namespace ringlet
