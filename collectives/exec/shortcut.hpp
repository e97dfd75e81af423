// A short blocking call within a host takes about as long as the executor takes to get going. So a
// plan of one round and one tile has a runner of its own, for calls like one that came before. It
// sends the same messages, and hands over to the executor at any step that has to wait for long.
#pragma once

#include "collectives/call/job.hpp"
#include "collectives/group/members.hpp"
#include "collectives/observe/recorder.hpp"

namespace ringlet {

class Shortcut {
 public:
  /// Whether this runner can take the job.
  static bool suits(const Call& call, const Job& job, const Members& members);

  /// Makes it take the calls that differ from this one in their buffers alone.
  void aim(const Call& call, const Job& job, Members& members);

  /// False also if the buffers need a closer look.
  bool takes(const Call& call) const;
  const PreparedPlan& prepared() const { return prepared_; }
  /// Runs steps until one has waited for so many spins. Returns how many steps are left.
  std::size_t run(const Call& call, std::uint64_t history, int spins) const;

  observe::Entry entry;  ///< For the calls that it takes.

 private:
  static constexpr std::size_t kMostRanks = 16;
  static constexpr std::size_t kNowhere = SIZE_MAX;

  /// A message, or else an offset in the input.
  struct Origin {
    Channel* channel;
    std::size_t offset;
  };
  /// A step, with its places as offsets and its ranks as channels.
  struct Move {
    std::vector<Origin> origins;
    std::size_t output_offset = kNowhere;
    std::vector<Channel*> channels;
  };

  static bool is_plain(const Call& call) {
    return call.algorithm.empty() && call.codec.empty() && call.feedback == nullptr;
  }
  bool try_move(const Move& move, const Call& call, std::uint64_t label, int spins) const;

  Call model_;
  PreparedPlan prepared_;
  std::vector<Move> moves_;
  std::size_t items_ = 0;  // In each block.
  std::size_t bytes_ = 0;
  std::size_t input_bytes_ = 0;
  std::size_t output_bytes_ = 0;
  std::uintptr_t in_place_distance_ = 0;  // From the input to the output.
  int terms_ = 0;                         // In each message.
};

inline bool Shortcut::takes(const Call& call) const {
  if (call.collective != model_.collective || call.count != model_.count ||
      call.type != model_.type || call.op != model_.op || call.root != model_.root ||
      call.scale != model_.scale || !is_plain(call) || moves_.empty()) {
    return false;
  }
  const auto input = reinterpret_cast<std::uintptr_t>(call.input);
  const auto output = reinterpret_cast<std::uintptr_t>(call.output);
  const bool apart = input + input_bytes_ <= output || output + output_bytes_ <= input;
  return (input != 0 || input_bytes_ == 0) && (output != 0 || output_bytes_ == 0) &&
         (apart || output - input == in_place_distance_);
}

}  // namespace ringlet
