#include "collectives/verifier.hpp"

#include <deque>
#include <map>
#include <set>

#include "collectives/arguments.hpp"
#include "transport/peer.hpp"

namespace ringlet {
namespace {

struct Symbol {
  std::uint64_t sum = 0;    ///< Of a random number for each input in it. It says which they are.
  std::uint64_t order = 0;  ///< A digest of how they were combined. Equal orders give equal bits.
  int terms = 0;
  std::uint64_t length = 0;  ///< Stands for the length of its tile.
  Place lent = {};           ///< Where a message's sender may keep it until it is read.
};

struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Run {
 public:
  Run(std::span<const Plan> plans, const Claim& claim, int tiles, bool in_place)
      : plans_(plans),
        claim_(claim),
        shape_(shape_of(claim.collective)),
        size_(static_cast<int>(plans.size())),
        tiles_(tiles),
        in_place_(in_place),
        ranks_(size_) {}

  void check() {
    for (bool moved = true; std::exchange(moved, false);) {
      for (me_ = 0; me_ < size_; ++me_) {
        while (ranks_[me_].tile < kMostTiles && try_step()) moved = true;
      }
    }
    for (me_ = 0; me_ < size_; ++me_) require(ranks_[me_].tile == kMostTiles, "waits forever");
    for (const auto& [ends, messages] : channels_) {
      me_ = ends.first;
      require(messages.empty(), "sends a message that is never received");
    }
    for (me_ = 0; me_ < size_; ++me_) check_output();
  }

  static constexpr int kMostTiles = 3;
  static constexpr int kUnequal = 0;

 private:
  struct State {
    int tile = 0;
    std::size_t step = 0;
    std::map<std::tuple<Place::Area, int, int>, Symbol> memory;  // By area, block and tile.
  };

  void require(bool holds, std::string_view fault) const {
    if (holds) return;
    const State& state = ranks_[me_];
    const std::string where = state.tile < kMostTiles ? fmt::format(" at step {}", state.step) : "";
    throw Fault(fmt::format("rank {}{} {}{}", me_, where, fault, in_place_ ? " (in place)" : ""));
  }

  bool has(Place place) const {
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
    if (in_place_) return mix(std::min(me_, place.block), std::max(me_, place.block));
    return place.area == Place::input ? mix(me_, place.block) : mix(place.block, me_);
  }

  int tiles_in(Place place) const {
    return tiles_ != kUnequal ? tiles_ : 1 + static_cast<int>(length_key(place) % kMostTiles);
  }

  static std::uint64_t input_of(int rank, int block, int tile) {
    return mix(mix(mix(1, rank), block), tile);
  }

  Symbol load(Place place, int tile) {
    require(place.area == Place::scratch || has(place), "reads a block that it does not have");
    const auto& memory = ranks_[me_].memory;
    const Place::Area area = place.area == Place::input && in_place_ ? Place::output : place.area;
    if (const auto found = memory.find({area, place.block, tile}); found != memory.end())
      return found->second;
    require(place.area == Place::input, "reads a block that was never written");
    const std::uint64_t input = input_of(me_, place.block, tile);
    return {input, input, 1, mix(length_key(place), tile)};
  }

  void store(Place place, int tile, const Symbol& value) {
    require(place.area != Place::input, "writes its input");
    if (place.area == Place::output) {
      require(has(place), "writes a block that it does not have");
      require(!shape_.reduces || value.terms == size_, "stores an unfinished value in its output");
    } else {
      // It would later be widened in place.
      require(value.terms > 1, "copies an input to scratch");
    }
    ranks_[me_].memory[{place.area, place.block, tile}] = value;
  }

  bool is_ready(const Step& step) {
    std::set<int> from;
    std::set<int> to;
    const auto is_other = [&](int peer) { return peer != me_ && peer >= 0 && peer < size_; };
    bool ready = true;
    for (const Source& source : step.sources) {
      if (!source.is_message()) continue;
      require(is_other(source.peer) && from.insert(source.peer).second,
              "receives from a wrong or repeated rank");
      ready &= !channels_[{source.peer, me_}].empty();
    }
    for (const int peer : step.sends) {
      require(is_other(peer) && to.insert(peer).second, "sends to a wrong or repeated rank");
      ready &= std::ssize(channels_[{me_, peer}]) < kChannelDepth;
    }
    return ready;
  }

  void check_loan(int lender, const Symbol& message, int tile) {
    if (message.lent.area == Place::none) return;
    const int reader = std::exchange(me_, lender);
    require(load(message.lent, tile).sum == message.sum, "overwrites a block that it has lent");
    me_ = reader;
  }

  void run_step(const Step& step, int tile) {
    require(step.sources.size() <= 1 || shape_.reduces, "combines data that should only move");
    require(std::ssize(step.sources) <= size_, "has more sources than there are ranks");
    Symbol value{.length = mix(length_key(step.shape), tile)};
    for (const Source& source : step.sources) {
      Symbol term;
      if (source.is_message()) {
        auto& messages = channels_[{source.peer, me_}];
        term = messages.front();
        messages.pop_front();
        check_loan(source.peer, term, tile);
      } else {
        term = load(source.place, tile);
      }
      require(term.length == value.length, "takes one block for another");
      value.order = value.terms == 0 ? term.order : mix(value.order, term.order);
      value.sum += term.sum;
      value.terms += term.terms;
    }
    if (step.store.area != Place::none) store(step.store, tile, value);
    value.lent = step.lendable[in_place_ ? 1 : 0];
    for (const int peer : step.sends) channels_[{me_, peer}].push_back(value);
  }

  bool try_step() {
    State& state = ranks_[me_];
    require(!plans_[me_].steps.empty() && plans_[me_].blocks == plans_[0].blocks,
            "has no steps, or other blocks");
    const Step& step = plans_[me_].steps[state.step];
    require(has(step.shape), "has a step of no known length");
    if (state.tile < tiles_in(step.shape)) {
      if (!is_ready(step)) return false;
      run_step(step, state.tile);
    }
    if (++state.step == plans_[me_].steps.size()) {
      state.step = 0;
      ++state.tile;
    }
    return true;
  }

  std::uint64_t expected(int block, int tile) const {
    if (shape_.reduces) {
      std::uint64_t sum = 0;
      for (int rank = 0; rank < size_; ++rank) sum += input_of(rank, block, tile);
      return sum;
    }
    if (shape_.family == Collective::all_to_all) return input_of(block, me_, tile);
    if (shape_.rooted == Shape::from_root) return input_of(claim_.root, block, tile);
    if (shape_.family != Collective::permute) return input_of(block, block, tile);
    const int source = partners_in(claim_.destinations, me_).second;
    return source == kNobody ? 0 : input_of(source, block, tile);
  }

  void check_output() {
    for (int block = 0; block < std::max(size_, plans_[0].blocks); ++block) {
      const Place place{Place::output, block};
      for (int tile = 0; has(place) && tile < tiles_in(place); ++tile) {
        const Symbol value = load(place, tile);
        require(value.sum == expected(block, tile), "has a wrong block in its output");
        const std::uint64_t order = orders_.try_emplace(value.sum, value.order).first->second;
        require(value.order == order, "adds in another order than an earlier rank");
      }
    }
  }

  std::span<const Plan> plans_;
  const Claim& claim_;
  const Shape& shape_;
  int size_;
  int tiles_;
  bool in_place_;
  int me_ = 0;
  std::vector<State> ranks_;
  std::map<std::pair<int, int>, std::deque<Symbol>> channels_;
  std::map<std::uint64_t, std::uint64_t> orders_;
};

}  // namespace

std::vector<Plan> plans_for(const Algorithm& algorithm, const Topology& topology,
                            const Claim& claim) {
  std::vector<Plan> plans;
  for (int rank = 0; rank < topology.size(); ++rank) {
    Task task{topology, rank, claim.root};
    if (!claim.destinations.empty())
      std::tie(task.to, task.from) = partners_in(claim.destinations, rank);
    plans.push_back(algorithm.plan(task));
  }
  return plans;
}

std::string find_fault(std::span<const Plan> plans, const Claim& claim) {
  try {
    for (const bool in_place : {false, true}) {
      for (const int tiles : {1, Run::kMostTiles, Run::kUnequal})
        Run(plans, claim, tiles, in_place).check();
    }
  } catch (const Fault& fault) {
    return fault.what();
  }
  return {};
}

}  // namespace ringlet
