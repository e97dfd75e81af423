// Runs one plan, without blocking. It is the only code that does.
//
// Blocks are cut into tiles, and a pass runs the plan on tile t of every block that has one. Every
// block has tile 0, so even an empty call sends its headers. Passes begin in order and
// share nothing, so they overlap freely.
//
// Within a host two are under way, each on a lane of its own. Between hosts the first four have a
// lane each, and all others share the wide lane. There a pass begins only while every peer has room
// for it, so on a long link as many are under way as fill it. The oldest can always finish.
//
// One thread at a time drives it, with the data lock. It lets go of the lock for long arithmetic.
#pragma once

#include "base/fair_mutex.hpp"
#include "collectives/call/job.hpp"
#include "collectives/exec/coder.hpp"
#include "collectives/group/members.hpp"
#include "collectives/plan/choice/tiles.hpp"

namespace ringlet {

/// From this size on, a tile is lent where it can be, and worked on without the data lock. A
/// shorter one is copied sooner than a loan comes back.
inline constexpr std::size_t kLongTile = std::size_t{32} << 10;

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
  std::uint64_t pass_bits = 0;  ///< What tells its labels from those of other passes in its lane.
  std::size_t first_item = 0;   ///< Of the pass's tile, within each block.
  std::size_t items = 0;
  std::size_t count =
      0;                 ///< Of the whole block or bundle. Labels carry it, so both ends cut alike.
  std::size_t room = 0;  ///< For a message of frames. Zero for a plain one.
  std::vector<Origin> origins;
  std::size_t store_offset = 0;
  std::vector<Channel*> outs;
  bool passes_on_input = false;  ///< It only sends a block of the input that fits inline.
};

class Operation {
 public:
  /// It takes the lanes of collectives, or else the one for tagged messages.
  Operation(Members& members, FairMutex& mutex, BufferPool& buffers, bool is_tagged = false);

  /// The plan and the binding must last until the end. Messages carry the label. Under a codec, the
  /// seed and `dropped` are as a Phase's.
  void begin(const PreparedPlan& prepared, const Binding& binding, std::uint64_t label,
             std::uint64_t seed = 0, float* dropped = nullptr);
  /// Moves the passes on, and begins a few more. True if any step ran.
  bool advance();
  bool done() const { return passes_.empty() && begun_ == all_passes_ && unsettled_.empty(); }
  /// Lets go of the plan and all memory, done or not.
  void end();
  void list_waits(Job* job, std::vector<Wait>& waits);

  /// For an idle operation: the steps of a job that is one pass of short, plain steps, or else
  /// none.
  std::vector<ReadyStep> short_steps(const Job& job);
  /// Runs those steps on the job's buffers, until they are done or it has waited for so many spins.
  /// It keeps the lock. If false, `resume` must follow, with a copy of the job.
  bool run_short(const Job& job, std::span<const ReadyStep> steps, std::uint64_t label, int spins);
  void resume(const Job& job);

 private:
  static_assert(kMaxLanes <= kWideLane);

  struct Pass {
    std::size_t number = 0;
    ReadyStep next;
    bool is_resolved = false;
    Buffer scratch;
    std::vector<std::uint16_t> terms;  ///< Of each scratch block.
    /// A value that was stored encoded is passed on as it came. By block_number.
    std::vector<std::pair<Buffer, std::size_t>> encodings;
  };

  bool is_wide(std::size_t pass) const { return lane_count_ == kMaxLanes && pass >= kMaxLanes; }
  bool may_begin_pass();
  /// A rank that has no room for another pass, or a negative number.
  int crowded_peer();
  void begin_pass();
  /// Runs its steps until one has to wait. True if it has ended.
  bool advance(Pass& pass, bool& moved);
  /// Makes it the pass in hand, and its next step ready. False if that step has no tile.
  bool take_up(Pass& pass);
  std::uint64_t label_of(const ReadyStep& ready) const {
    return label_ + ready.count + ready.pass_bits;
  }
  void bind(const PreparedPlan& prepared, const Binding& binding, std::uint64_t label);
  /// Fills in a ready step from its step, lane and first item. False if its block has no such tile.
  bool resolve(ReadyStep& ready);
  bool resolve_value(ReadyStep& ready);
  std::size_t offset_of(const ReadyStep& ready, Place place) const;
  /// A number for each block of the scratch and the output.
  std::size_t block_number(Place place) const {
    return (place.area == Place::output ? prepared_->plan->scratch_blocks : 0) + place.block;
  }

  // With kShort, the compiler leaves out what a short job never needs.
  template <bool kShort>
  bool run(const ReadyStep& ready);
  template <bool kShort>
  OperandCheck gather_own(const ReadyStep& ready);
  template <bool kShort>
  const std::byte* compute(const ReadyStep& ready, std::size_t operands, int terms,
                           std::byte* room);

  void explain_length(const ReadyStep& ready, std::size_t source) const;
  bool acquire(const ReadyStep& ready, std::size_t bytes, const std::byte* lendable, int terms);
  bool release(const ReadyStep& ready);
  void send(const ReadyStep& ready, const std::byte* value, std::size_t bytes, int terms,
            std::byte* lent, bool has_rooms);
  bool fetch_loans(const ReadyStep& ready);
  const std::byte* compute_long(const ReadyStep& ready, int terms, std::size_t& bytes);
  std::byte* store_of(const ReadyStep& ready) const {
    return bases_[ready.step->store.area] + ready.store_offset;
  }
  int terms_after(int terms) const { return terms == prepared_->ranks ? 0 : terms; }
  std::size_t width(int terms) const { return terms > 1 ? partial_size_ : binding_->item_size; }

  // For bundles and codecs, in framed.cpp.
  std::size_t compute_frames(const ReadyStep& ready, std::byte* message);
  int gather_frames(const ReadyStep& part);
  Frame compute_frame(const ReadyStep& part, int terms, std::byte* room);
  Payload encode(const ReadyStep& part, bool finish, std::byte* room);

  Members& members_;
  FairMutex& mutex_;
  BufferPool& buffers_;
  const int first_lane_;
  const int lane_count_;
  const std::size_t stream_from_;

  const PreparedPlan* prepared_ = nullptr;
  const Binding* binding_ = nullptr;
  std::array<std::byte*, Place::scratch + 1> bases_{};  // By area.
  std::uint64_t label_ = 0;
  std::uint64_t seed_ = 0;
  float* dropped_ = nullptr;
  std::size_t partial_size_ = 1;
  std::size_t all_passes_ = 0;
  std::size_t begun_ = 0;
  std::list<Pass> passes_;  // Those under way, the oldest first.
  std::list<Pass> spare_;
  Pass* pass_ = nullptr;  // In hand.
  Microseconds round_trip_{};
  int spins_ = 0;                     // That a short job has left.
  const Step* stopped_at_ = nullptr;  // Where a short job has to be resumed.
  std::vector<Channel*> unsettled_;
  std::optional<Coder> coder_;

  std::size_t scratch_stride_ = 0;

  // For the step in hand. The vectors go by origin, or by channel out.
  ReadyStep part_;                                  // Of a bundle.
  std::vector<std::span<const std::byte>> unread_;  // Of messages of frames.
  std::vector<Operand> operands_;
  std::vector<Payload> payloads_;  // Empty for an operand that is not encoded.
  std::vector<bool> lends_;
  std::array<Region, 2> rooms_;  // For other hosts, and for neighbours.
  std::array<std::byte, kInlineBytes> inline_room_;
};

}  // namespace ringlet
