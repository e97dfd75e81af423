// Runs any plan, without blocking.
//
// Blocks are cut into tiles, and a pass runs the plan on tile t of every block that has one. Every
// block has tile 0, so even an empty call sends its headers. Pass t belongs to lane t mod L. Each
// lane has its own channels and scratch, so lanes overlap freely and never depend on each other.
#pragma once

#include "collectives/call/preparer.hpp"
#include "collectives/exec/coder.hpp"
#include "collectives/plan/choice/tiles.hpp"

namespace ringlet {

class Operation {
 public:
  Operation(Members& members, Preparer& preparer, BufferPool& buffers);

  /// `history` is the call's Record::history, which its messages carry.
  void begin(Job& job, std::uint64_t history, std::size_t steps_done = 0);
  /// Takes each lane at most to the end of its pass. True if any step ran.
  bool advance();
  bool done() const { return lanes_left_ == 0 && unsettled_.empty(); }
  /// Lets go of the job, done or not.
  void end();
  void list_waits(std::vector<Wait>& waits);

 private:
  static_assert(kMaxLanes <= Members::kTaggedLane);

  struct Lane {
    int number;
    std::size_t first_item;  ///< Of the present tile, within each block.
    const Step* step;        ///< Null once the lane has no more passes.
  };
  /// The part of a step's block, or of all a bundle's, that the present pass works on.
  struct Tile {
    std::size_t items;
    std::uint64_t label;
  };

  void begin_plan(const PreparedPlan& prepared, const Binding& binding);
  void begin_phase();
  bool try_step(const Lane& lane);
  std::optional<Tile> tile_of(const Lane& lane) const;
  bool has_credit(const Lane& lane);
  int gather_operands(const Lane& lane, const Tile& tile);
  int take_local(const Lane& lane, Place place, Operand& operand);
  const std::byte* borrow(const Lane& lane, int peer, Arrival loan);
  bool expects(const Header& header, const Tile& tile) const;
  void explain_length(const Header& header, const Tile& tile, int peer) const;
  bool reserve(const Lane& lane, const std::byte* lendable, int terms, std::size_t bytes);
  void compute(const Lane& lane, std::size_t items, std::size_t operands, int terms,
               std::span<std::byte* const> rooms);
  bool loans_stand(const Lane& lane);
  void send(const Lane& lane, const Tile& tile, const std::byte* lendable, int terms,
            std::size_t bytes);
  void release(const Lane& lane);
  std::byte* address(const Lane& lane, Place place) const;
  std::uint16_t& scratch_terms(const Lane& lane, Place place);
  int terms_after(const Step& step, int terms) const;
  std::size_t width(int terms) const { return terms > 1 ? partial_size_ : binding_->item_size; }

  // For bundles and codecs, in framed.cpp.
  bool is_framed(const Lane& lane) const { return lane.step->bundle > 0 || coder_; }
  bool try_framed(const Lane& lane);
  std::optional<Tile> frames_of(const Lane& lane, std::size_t& room) const;
  int gather_frames(const Lane& lane, std::size_t items);
  Frame compute_frame(const Lane& lane, std::size_t items, int terms, std::byte* room);
  Payload encode(const Lane& lane, std::size_t items, bool finish, std::byte* room);
  std::size_t place_number(const Lane& lane, Place place) const;

  Members& members_;
  Preparer& preparer_;
  BufferPool& buffers_;
  const int lane_count_;
  const std::size_t stream_from_;

  Job* job_ = nullptr;
  std::uint64_t history_ = 0;
  std::uint64_t seed_ = 0;
  // For a job with a script.
  Sequence sequence_;
  PreparedPlan phase_plan_;
  Binding phase_binding_;
  float* dropped_ = nullptr;

  // The plan in hand: the job's, or its phase's.
  const PreparedPlan* prepared_ = nullptr;
  const Binding* binding_ = nullptr;
  std::size_t partial_size_ = 1;
  std::size_t longest_block_ = 0;
  bool stream_ = false;
  std::array<Lane, kMaxLanes> lanes_{};
  int lanes_used_ = 0;
  int lanes_left_ = 0;
  std::map<Channel*, std::uint64_t> unsettled_;  // With their links' marks.
  std::optional<Coder> coder_;

  Buffer scratch_;
  std::size_t scratch_stride_ = 0;
  std::vector<std::uint16_t> scratch_terms_;

  // For the step in hand, by source and by send.
  std::vector<Operand> operands_;
  std::vector<Arrival> arrivals_;
  std::vector<std::span<const std::byte>> unread_;  // Of a framed message.
  std::vector<Payload> payloads_;                   // Empty for an operand that is not encoded.
  std::vector<std::byte*> rooms_;                   // Null for a loan.
};

}  // namespace ringlet
