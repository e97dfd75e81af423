// Runs steps, one at a time. It is the only code that does.
//
// A step has three parts: gather its messages and room, compute, and send. The first and the last
// need the data lock. Any thread may compute, so an Operation has a Stepper for each that does.
#pragma once

#include "collectives/exec/coder.hpp"
#include "collectives/exec/pass.hpp"
#include "collectives/group/members.hpp"

namespace ringlet {

class Stepper {
 public:
  /// The stepper adds to `unsettled` each channel on which a message of its own has not settled.
  Stepper(Members& members, BufferPool& buffers, std::size_t most_origins,
          std::vector<Channel*>& unsettled);

  void begin(const Run& run);
  void end();
  std::size_t scratch_stride() const { return scratch_stride_; }
  std::uint64_t label() const { return run_.label; }
  std::uint64_t label_of(const ReadyStep& ready) const {
    return run_.label + ready.count + ready.pass_bits;
  }

  /// Makes `pass` the current pass, and resolves its next step. False if that step's block has no
  /// tile in this pass.
  bool take_up(Pass& pass);
  /// False if the step has to wait.
  bool gather();
  /// Whether the gathered step is to be computed without the lock.
  bool is_long() const { return value_.bytes >= kLongTile || coder_ || run_.prepared->packs_from; }
  void compute();
  /// Drops the step's messages. False if one was withdrawn.
  bool release() { return release(pass_->next); }
  /// Sends the value, and moves the pass to its next step. Call it after `release`.
  void send();

  /// Resolves all steps of a job that is one pass of short, plain steps. Empty for any other job.
  std::vector<ReadyStep> short_steps(const Job& job);
  /// Runs the steps from `short_steps` on the job's buffers, until they are done or `spins` spins
  /// have been spent waiting. Keeps the data lock, and returns how many steps ran.
  std::size_t run_short(const Job& job, std::span<const ReadyStep> steps, std::uint64_t label,
                        int spins);

 private:
  /// What a step makes.
  struct Value {
    int terms = 0;  ///< The total of the operands' terms.
    std::size_t bytes = 0;
    std::byte* lendable = nullptr;
    bool has_rooms = false;
    const std::byte* data = nullptr;
  };

  void bind(const PreparedPlan& prepared, const Binding& binding, std::uint64_t label);

  // In resolve.cpp.
  /// Fills in a ready step from its step, lane and first item. False if its block has no such tile.
  bool resolve(ReadyStep& ready);
  bool resolve_value(ReadyStep& ready);
  std::size_t offset_of(const ReadyStep& ready, Place place) const;

  // With kShort, the compiler leaves out what a short job never needs.
  template <bool kShort>
  bool gather(const ReadyStep& ready, Value& value);
  template <bool kShort>
  void compute(const ReadyStep& ready, Value& value);
  template <bool kShort>
  OperandCheck gather_own(const ReadyStep& ready);
  template <bool kShort>
  const std::byte* combine(const ReadyStep& ready, std::size_t operands, int terms,
                           std::byte* room);

  void expect(const ReadyStep& ready);
  void explain_length(const ReadyStep& ready, std::size_t source) const;
  bool acquire(const ReadyStep& ready, std::size_t bytes, const std::byte* lendable, int terms);
  bool fetch_operands(const ReadyStep& ready);
  bool release(const ReadyStep& ready);
  void send(const ReadyStep& ready, const Value& value);

  std::byte* store_of(const ReadyStep& ready) const {
    return bases_[ready.step->store.area] + ready.store_offset;
  }
  int terms_after(int terms) const { return terms == run_.prepared->ranks ? 0 : terms; }
  std::size_t width(int terms) const { return terms > 1 ? partial_size_ : run_.binding->item_size; }

  // For bundles and codecs, in framed.cpp.
  std::size_t compute_frames(const ReadyStep& ready, std::byte* message);
  int gather_frames(const ReadyStep& part);
  Frame compute_frame(const ReadyStep& part, int terms, std::byte* room);
  Payload encode(const ReadyStep& part, bool finish, std::byte* room);
  /// A number for each block of the scratch and the output.
  std::size_t block_number(Place place) const {
    return (place.area == Place::output ? run_.prepared->plan->scratch_blocks : 0) + place.block;
  }

  // For the codec lossless, in packed.cpp.
  bool packs(const ReadyStep& ready) const;
  /// The result is valid until the next step is computed.
  Operand unpacked(std::span<const std::byte> value, std::size_t items, int terms);
  /// As `combine`, but it packs the value into `room`, and returns its length there.
  std::size_t combine_packed(const ReadyStep& ready, int terms, std::byte* room);

  Members& members_;
  BufferPool& buffers_;
  std::vector<Channel*>& unsettled_;
  const std::size_t stream_from_;

  Run run_;
  std::array<std::byte*, Place::scratch + 1> bases_{};  // By area.
  std::size_t partial_size_ = 1;
  std::size_t scratch_stride_ = 0;
  std::optional<Coder> coder_;
  int spins_ = 0;  // The spins that run_short has left.

  // The current step's state. The vectors are indexed by origin, but `lends_` by outgoing channel.
  Pass* pass_ = nullptr;
  Value value_;
  ReadyStep part_;  // Of a bundle.
  std::vector<Message*> messages_;
  std::vector<std::span<const std::byte>> unread_;  // Of messages of frames.
  std::vector<Operand> operands_;
  std::vector<Payload> payloads_;  // Empty for an operand that is not encoded.
  std::vector<Buffer> unpacked_;
  std::vector<bool> lends_;
  std::array<Region, 2> rooms_;  // For other hosts, and for neighbours.
  std::array<std::byte, kInlineBytes> inline_room_;
};

}  // namespace ringlet
