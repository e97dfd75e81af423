// An algorithm is a pure function that writes one rank's plan. An Operation runs plans, the
// verifier proves them and the cost model prices them.
//
// A plan is a list of steps on blocks. It knows no count, type, pointer or transport: an Operation
// runs it once for each tile of the blocks, and tiles share nothing.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "topology/topology.hpp"

namespace ringlet {

struct Rank {
  int number;
};

/// A block of a local buffer. Steps on a block that is kAbsent are left out.
struct Place {
  enum Area : std::uint8_t { none, input, output, scratch };
  static constexpr int kAbsent = -1;

  Area area = none;
  int block = 0;
  bool operator==(const Place&) const = default;
};

/// A local place, or else the next message from a peer.
struct Source {
  Source(Place place) : place(place) {}     // NOLINT(google-explicit-constructor)
  Source(Rank from) : peer(from.number) {}  // NOLINT(google-explicit-constructor)
  bool is_message() const { return peer >= 0; }

  int peer = -1;
  Place place;
};

/// Combines its sources from left to right (none gives zeros), then stores and sends the value.
/// It runs when all its messages are there and all its channels have room.
struct Step {
  /// Whether the value is encoded, under a codec that compresses links of level `from` and slower.
  bool is_encoded(std::optional<Level> from) const { return from && reach && *reach >= *from; }

  std::vector<Source> sources;
  Place store;
  std::vector<int> sends;

  /// In a bundle, the steps left in it, this one included. A bundle runs as one step, and its
  /// values travel together.
  int bundle = 0;
  /// The slowest link that the value goes on to cross, if it is made or first read here.
  std::optional<Level> reach;
  Place shape;              ///< A block of the input or output that is as long as the value.
  bool read_again = false;  ///< A later step reads what this one stores.
  /// A place where the value stays unchanged until its receivers have read it, so that it can be
  /// lent instead of copied. Index 1 is for a call in place, and index 0 for any other.
  std::array<Place, 2> lendable;
};

struct RankGroup;

class Plan {
 public:
  /// Each step is written as one chain: `plan.take(a).add(b).store(c).send(d)`.
  Plan& take(Source source) { return zeros().add(source); }
  Plan& zeros();
  Plan& add(Source source);
  Plan& store(Place place);
  Plan& send(Rank to);

  /// Makes one bundle of the steps that `write` gives for each i in [first, last). All have the
  /// same peers.
  template <class Write>
  void bundle(int first, int last, Write write) {
    const std::size_t begin = steps.size();
    for (int i = first; i < last; ++i) write(i);
    for (std::size_t i = begin; i < steps.size(); ++i)
      steps[i].bundle = static_cast<int>(begin) + 1;
  }
  /// Says that no rank's bundle in this stage has more steps.
  void bundles_up_to(int count) { widest_bundle = std::max(widest_bundle, count); }

  /// Tells the cost model that the steps just written lie on a chain of `count` messages. One
  /// rank's plan does not show that.
  void takes_rounds(int count, Level level) {
    rounds[level] += count;
    hops[level] += count;
  }
  /// The same for a chain that leads through all the ranks of `g`.
  void goes_round(const RankGroup& g);

  /// Ends the writing. A value that is stored and then sent is sent in the same pass over memory,
  /// and scratch blocks are numbered from 0.
  void finish(bool reduces);

  /// Replaces each peer r with ranks[r].
  void renumber_ranks(std::span<const int> ranks);

  std::vector<Step> steps;
  int blocks = 1;  ///< How many a whole buffer is cut into.
  int scratch_blocks = 0;
  int widest_bundle = 0;
  bool leaves_host = false;  ///< This rank talks to another host.
  ByLevel<int> rounds;       ///< Messages that a pass waits for, one after another.
  ByLevel<int> hops;         ///< The rounds that lie on one block's way.
};

/// The ranks that run an algorithm together, by position. Positions wrap around.
struct RankGroup {
  RankGroup(std::vector<int> ranks, int my_rank, const Topology& topology);
  Rank operator[](int position) const { return {ranks[(position % size + size) % size]}; }
  Rank next() const { return (*this)[me + 1]; }
  Rank prev() const { return (*this)[me - 1]; }

  const Topology& topology;
  std::vector<int> ranks;
  int size;
  int me;       ///< This rank's position, or `size` if it is no member.
  Level level;  ///< The slowest link between these ranks.
};

/// The blocks that an algorithm works on, by position, and the areas that it reads and writes.
struct Blocks {
  Place in(int position) const { return at(from, position); }
  Place out(int position) const { return at(to, position); }
  Place scratch(int position) const { return at(Place::scratch, position); }
  /// The same blocks for one stage of a composition.
  Blocks reading(Place::Area area) const { return {numbers, area, to}; }
  Blocks writing(Place::Area area) const { return {numbers, from, area}; }

  Place at(Place::Area area, int position) const {
    const int size = static_cast<int>(numbers.size());
    return {area, numbers[(position % size + size) % size]};
  }

  std::vector<int> numbers;
  Place::Area from = Place::input;
  Place::Area to = Place::output;
};

}  // namespace ringlet
