// An Operation's work under a codec, for one plan: sums in f32, encodings, and what they drop.
#pragma once

#include "base/buffer_pool.hpp"
#include "collectives/exec/frame.hpp"
#include "collectives/plan/choice/selector.hpp"

namespace ringlet {

class Coder {
 public:
  Coder(const PreparedPlan& prepared, std::size_t tile_items, BufferPool& buffers);

  /// Adds the operands from left to right. One that has a payload is decoded. With `finish`, the
  /// sum is divided or scaled.
  std::span<const float> sum(std::span<const Operand> operands, std::span<const Payload> payloads,
                             std::size_t items, bool finish);
  /// Writes to `room`, or if that is null to memory that lasts until the next encoding.
  Payload encode(std::span<const float> values, std::uint64_t seed, std::byte* room);
  /// Adds the encoding's error to `dropped`, in the input's units.
  void note_loss(std::span<const float> values, Payload payload, bool finished, float* dropped);
  void decode(Payload payload, std::size_t items, std::byte* output);

 private:
  void decode(Payload payload, std::span<float> values, bool add) const;
  static std::span<float> floats(const Buffer& buffer, std::size_t items) {
    return {reinterpret_cast<float*>(buffer.get()), items};
  }

  const PreparedPlan& prepared_;
  Buffer sum_;
  Buffer decoded_;
  Buffer payload_;
};

}  // namespace ringlet
