// A pass runs a plan on tile t of every block that has one.
#pragma once

#include "collectives/call/job.hpp"
#include "transport/flow/channel.hpp"

namespace ringlet {

/// From this size on, a tile is lent where it can be, and worked on without the data lock. A
/// shorter one is copied sooner than a loan comes back.
inline constexpr std::size_t kLongTile = std::size_t{32} << 10;

/// One run of a plan. All that it points to must last until the end.
struct Run {
  std::size_t longest_block() const {
    return std::max(binding->input.longest, binding->output.longest);
  }

  const PreparedPlan* prepared = nullptr;
  const Binding* binding = nullptr;
  std::uint64_t label = 0;  ///< The base of the label in each of the run's messages.
  // Under a codec: the seed of the encodings, and Phase::dropped.
  std::uint64_t seed = 0;
  float* dropped = nullptr;
};

/// A step of one pass, made ready to run: its places are offsets, and its ranks are channels.
struct ReadyStep {
  struct Origin {
    Channel* channel;  ///< Null for a local place.
    Place::Area area;
    int terms;
    std::size_t offset;  ///< In bytes, within the area.
  };

  const Step* step = nullptr;
  int lane = 0;
  std::uint64_t pass_bits = 0;  ///< Added to labels, to tell the passes on the wide lane apart.
  std::size_t first_item = 0;   ///< Of the pass's tile, within each block.
  std::size_t items = 0;
  /// The items in the whole block or bundle. Labels include it, so a receiver notices if the
  /// sender's length differs.
  std::size_t count = 0;
  std::size_t room = 0;  ///< Bytes to reserve for a message of frames. Zero for a plain message.
  std::vector<Origin> origins;
  std::size_t store_offset = 0;
  std::vector<Channel*> outs;
  bool passes_on_input = false;  ///< It only sends a block of the input that fits inline.
};

struct Pass {
  void step_on() {
    next.step += std::max(next.step->bundle, 1);
    is_resolved = false;
    has_begun = true;
  }

  std::size_t number = 0;
  ReadyStep next;
  bool is_resolved = false;
  bool has_begun = false;
  Buffer scratch;
  std::vector<std::uint16_t> terms;  ///< Of each scratch block.
  /// The encodings of stored values, so that they can be passed on unchanged. Indexed by
  /// Stepper::block_number.
  std::vector<std::pair<Buffer, std::size_t>> encodings;
};

}  // namespace ringlet
