#include "collectives/exec/coder.hpp"

#include <cstring>

#include "compression/convert.hpp"

namespace ringlet {
namespace {

const std::byte* bytes_of(std::span<const float> values) { return std::as_bytes(values).data(); }

}  // namespace

Coder::Coder(const PreparedPlan& prepared, std::size_t tile_items, BufferPool& buffers)
    : prepared_(prepared),
      sum_(buffers.take(tile_items * sizeof(float))),
      decoded_(buffers.take(tile_items * sizeof(float))),
      payload_(buffers.take(longest_payload(*prepared.codec, tile_items))) {}

std::span<const float> Coder::sum(std::span<const Operand> operands,
                                  std::span<const Payload> payloads, std::size_t items,
                                  bool finish) {
  const Signature& signature = prepared_.signature;
  const std::span<float> total = floats(sum_, items);
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const auto [data, partial] = operands[i];
    const DataType type = partial ? DataType::f32 : signature.type;
    if (!payloads[i].empty()) {
      decode(payloads[i], total, i > 0);
    } else if (operands.size() == 1 && type == DataType::f32 && !finish &&
               reinterpret_cast<std::uintptr_t>(data) % alignof(float) == 0) {
      return {reinterpret_cast<const float*>(data), items};
    } else {
      i == 0 ? widen(data, type, total) : widen_add(data, type, total);
    }
  }
  if (finish && signature.op != Op::sum) {
    const Operand operand{sum_.get(), true};
    find_reducer(DataType::f32, signature.op)
        .combine({{&operand, 1},
                  items,
                  sum_.get(),
                  nullptr,
                  true,
                  false,
                  prepared_.ranks,
                  std::bit_cast<double>(signature.scale_bits)});
  }
  return total;
}

Payload Coder::encode(std::span<const float> values, std::uint64_t seed, std::byte* room) {
  std::byte* payload = room != nullptr ? room : payload_.get();
  std::memcpy(payload, &seed, sizeof seed);
  return {payload, sizeof seed + prepared_.codec->encode(values, payload + sizeof seed, seed)};
}

void Coder::note_loss(std::span<const float> values, Payload payload, bool finished,
                      float* dropped) {
  const Signature& signature = prepared_.signature;
  const double scale = std::bit_cast<double>(signature.scale_bits);
  float factor = 1;
  if (finished && signature.op == Op::average) factor = static_cast<float>(prepared_.ranks);
  if (finished && signature.op == Op::scaled_sum && scale != 0)
    factor = static_cast<float>(1 / scale);
  const std::span<float> gain = floats(decoded_, values.size());
  decode(payload, gain, false);
  widen_add(bytes_of(values), DataType::f32, gain, -1);
  widen_add(bytes_of(gain), DataType::f32, {dropped, values.size()}, -factor);
}

void Coder::decode(Payload payload, std::size_t items, std::byte* output) {
  const DataType type = prepared_.signature.type;
  if (type == DataType::f32 && reinterpret_cast<std::uintptr_t>(output) % alignof(float) == 0) {
    return decode(payload, {reinterpret_cast<float*>(output), items}, false);
  }
  decode(payload, floats(decoded_, items), false);
  narrow(floats(decoded_, items), type, output);
}

void Coder::decode(Payload payload, std::span<float> values, bool add) const {
  std::uint64_t seed = 0;
  std::memcpy(&seed, payload.data(), sizeof seed);
  (prepared_.codec->*(add ? &Codec::decode_add : &Codec::decode))(payload.subspan(sizeof seed),
                                                                  values, seed);
}

}  // namespace ringlet
