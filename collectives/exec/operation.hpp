// Runs one plan, without blocking. It is the only code that does.
//
// Blocks are cut into tiles, and a pass runs the plan on tile t of every block that has one. Every
// block has tile 0, so even an empty call sends its headers. Pass t belongs to lane t mod L. Each
// lane has its own channels and scratch, so lanes overlap freely and never depend on each other.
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

class Operation {
 public:
  /// It takes the lanes of collectives, or else the one for tagged messages.
  Operation(Members& members, FairMutex& mutex, BufferPool& buffers, bool is_tagged = false);

  /// The plan and the binding must last until the end. Messages carry the label.
  void begin(const PreparedPlan& prepared, const Binding& binding, std::uint64_t label);
  /// Under a codec: its seed, and as Phase::dropped.
  void encode_with(std::uint64_t seed, float* dropped) {
    seed_ = seed;
    dropped_ = dropped;
  }
  /// Takes each lane at most to the end of its pass. True if any step ran.
  bool advance();
  bool done() const { return lanes_left_ == 0 && unsettled_.empty(); }
  /// Lets go of the plan and all memory, done or not.
  void end();
  void list_waits(Job* job, std::vector<Wait>& waits);

  /// Whether a job is one pass of short, plain steps, so that it never lets go of the lock.
  static bool is_short(const Job& job);
  /// Begins such a job, and runs it until it is done or a step has waited for so many spins.
  bool run_short(const Job& job, std::uint64_t label, int spins);
  /// Goes on with a copy of that job.
  void move_to(const Job& job) {
    prepared_ = &job.prepared;
    binding_ = &job.binding;
  }

 private:
  static_assert(kMaxLanes <= Members::kTaggedLane);

  struct Lane {
    int number;
    std::size_t first_item;  ///< Of the present tile, within each block.
    const Step* step;        ///< Null once the lane has no more passes.
  };
  /// The part of a step's block, or of all a bundle's, that the present pass works on.
  struct Tile {
    bool exists = false;
    std::size_t items = 0;
    std::uint64_t label = 0;
    std::size_t room = 0;  ///< For a message of frames.
  };
  struct Input {
    Channel* channel;  ///< Null for a local place.
    const Message* message;
    std::span<const std::byte> unread;  ///< Of its frames.
  };

  // With kShort, the compiler leaves out what a short job never needs.
  template <bool kShort>
  bool step(const Lane& lane);
  template <bool kShort>
  bool has_messages(const Lane& lane, const Tile& tile);
  template <bool kShort>
  int gather(const Lane& lane, std::size_t items, bool framed);
  template <bool kShort>
  const std::byte* compute(const Lane& lane, std::size_t items, std::size_t operands, int terms,
                           std::byte* room);

  void begin_scratch();
  Tile tile_of(const Lane& lane) const;
  void explain_length(const Header& header, const Tile& tile, int peer) const;
  const std::byte* lendable(const Lane& lane) const;
  bool acquire(const Lane& lane, std::size_t bytes, const std::byte* lendable, int terms);
  bool release(const Step& step);
  bool fetch_loans(const Lane& lane);
  const std::byte* compute_long(const Lane& lane, const Tile& tile, int terms, std::size_t& bytes);
  Channel& channel(int rank, const Lane& lane) {
    return members_.channel(rank, first_lane_ + lane.number);
  }
  std::byte* address(const Lane& lane, Place place) const;
  std::uint16_t& scratch_terms(const Lane& lane, Place place) {
    return scratch_terms_[place.block * lanes_used_ + lane.number];
  }
  int terms_after(int terms) const { return terms == prepared_->ranks ? 0 : terms; }
  std::size_t width(int terms) const { return terms > 1 ? partial_size_ : binding_->item_size; }

  // For bundles and codecs, in framed.cpp.
  bool is_framed(const Lane& lane) const { return lane.step->bundle > 0 || coder_; }
  Tile frames_of(const Lane& lane) const;
  std::size_t compute_frames(const Lane& lane, std::byte* message);
  Frame compute_frame(const Lane& lane, std::size_t items, int terms, std::byte* room);
  Payload encode(const Lane& lane, std::size_t items, bool finish, std::byte* room);
  std::size_t place_number(const Lane& lane, Place place) const;

  Members& members_;
  FairMutex& mutex_;
  BufferPool& buffers_;
  const int first_lane_;
  const int lane_count_;
  const std::size_t stream_from_;

  const PreparedPlan* prepared_ = nullptr;
  const Binding* binding_ = nullptr;
  std::uint64_t label_ = 0;
  std::uint64_t seed_ = 0;
  float* dropped_ = nullptr;
  std::size_t partial_size_ = 1;
  std::size_t longest_block_ = 0;
  std::array<Lane, kMaxLanes> lanes_{};
  int lanes_used_ = 0;
  int lanes_left_ = 0;
  std::vector<Channel*> unsettled_;
  std::optional<Coder> coder_;

  Buffer scratch_;
  std::size_t scratch_stride_ = 0;
  std::vector<std::uint16_t> scratch_terms_;

  // For the step in hand. The vectors go by source, or by send.
  std::vector<Input> inputs_;
  std::vector<Operand> operands_;
  std::vector<Payload> payloads_;  // Empty for an operand that is not encoded.
  std::vector<bool> lends_;
  std::array<Region, 2> rooms_;  // For other hosts, and for neighbours.
  std::array<std::byte, kInlineBytes> inline_room_;
};

}  // namespace ringlet
