// Every decoder, on each CPU's loops; codecs' texts; and saved error feedback.
// Sources: base/text.cpp compression/*.cpp compression/codecs/*.cpp
#include <fuzzer/FuzzedDataProvider.h>
#include <ringlet/codec.hpp>

#include <cassert>
#include <cmath>

#include "compression/codecs/codecs.hpp"
#include "compression/parameters.hpp"
#include "compression/planes.hpp"
#include "kernels/targets.hpp"

namespace ringlet {
namespace {

using Bytes = std::vector<std::byte>;

// Vectors have no spare room here, so ASan sees any access past their ends.

bool decodes(const Codec& codec, const Bytes& payload, std::size_t count, bool add) {
  std::vector<float> values(count);
  try {
    add ? codec.decode_add(payload, values, 7) : codec.decode(payload, values, 7);
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// Random bytes seldom have a payload's length, so this damages a real one.
void damage_an_encoding(const Codec& codec, FuzzedDataProvider& input) {
  const auto [place, flip] =
      std::pair{input.ConsumeIntegral<std::uint16_t>(), input.ConsumeIntegral<std::uint8_t>()};
  std::vector<float> values(input.remaining_bytes() / sizeof(float));
  if (values.empty()) return;
  input.ConsumeData(values.data(), values.size() * sizeof(float));
  Bytes room(codec.max_bytes(values.size()));
  Bytes payload(room.data(), room.data() + codec.encode(values, room.data(), 7));

  std::vector<float> decoded(values.size());
  codec.decode(payload, decoded, 7);
  const auto finite = [](float value) { return std::isfinite(value); };
  assert(std::ranges::all_of(values, finite) || !std::ranges::all_of(decoded, finite));

  const std::size_t at = place % payload.size();
  const bool add = flip % 2 == 0;
  assert(!decodes(codec, Bytes(payload.data(), payload.data() + at), values.size(), add));
  payload[at] ^= std::byte{flip};
  decodes(codec, payload, values.size(), add);
}

/// The items have few values, so that zstd gets to code them.
void damage_packed_planes(FuzzedDataProvider& input) {
  const std::size_t width = input.PickValueInArray({1, 2, 4, 8, 16});
  Bytes items(width * input.ConsumeIntegralInRange(256, 600)), packed(items.size()),
      back(items.size());
  for (std::size_t i = 0; i < items.size(); ++i) items[i] = static_cast<std::byte>(i * i % 7);
  packed = Bytes(packed.data(), packed.data() + pack_planes(items, width, packed.data()));
  unpack_planes(packed, width, back);
  assert(back == items && packed.size() < items.size());
  for (int flips = 0; flips < 3; ++flips)
    packed[input.ConsumeIntegral<std::uint16_t>() % packed.size()] ^=
        std::byte{input.ConsumeIntegral<std::uint8_t>()};
  try {
    unpack_planes(packed, width, back);
  } catch (const Error&) {
  }
}

void try_a_text(const std::string& text) try {
  // Not through the registry, which would keep every text.
  ParsedParameters parameters(text);
  const auto codec = text.size() % 2 == 0 ? make_quantiser(4, parameters) : make_topk(parameters);
  assert(codec->max_bytes(100) > 0);
  parameters.canonical();
} catch (const Error&) {
}

void try_a_state(const std::string& tail) {
  ErrorFeedback feedback;
  feedback.set_residual(std::vector{1.0F, 2.0F});
  const std::string saved = feedback.save();
  try {
    feedback.restore(saved.substr(0, tail.empty() ? 0 : tail[0] & 31) + tail);
  } catch (const Error&) {
    assert(feedback.save() == saved);
  }
}

}  // namespace
}  // namespace ringlet

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace ringlet;
  static const std::vector<std::int64_t> targets = hwy::SupportedAndGeneratedTargets();
  FuzzedDataProvider input(data, size);
  hwy::SetSupportedTargetsForTest(targets[input.ConsumeIntegral<std::uint8_t>() % targets.size()]);
  const Codec& codec = codec_named(input.PickValueInArray({"none",
                                                           "bf16",
                                                           "f16",
                                                           "int16",
                                                           "int8",
                                                           "int4",
                                                           "int4:block=35,rounding=stochastic",
                                                           "int8:block=2,rounding=stochastic",
                                                           "dynamic",
                                                           "dynamic:block=3,error=1",
                                                           "topk:ratio=0.1",
                                                           "topk:ratio=0.9",
                                                           "threshold:tau=1",
                                                           "threshold:tau=1e30",
                                                           "randomk:ratio=0.3",
                                                           "int2",
                                                           "int2:block=7",
                                                           "int2:block=16,rotation=hadamard",
                                                           "int4:block=8,rotation=hadamard",
                                                           "blocktopk",
                                                           "blocktopk:keep=1024",
                                                           "blocktopk:keep=333",
                                                           "lossless"}));
  switch (input.ConsumeIntegralInRange(0, 7)) {
    case 0: try_a_text(input.ConsumeRemainingBytesAsString()); break;
    case 1: try_a_state(input.ConsumeRemainingBytesAsString()); break;
    case 2: damage_packed_planes(input); break;
    case 3: {
      const auto count = input.ConsumeIntegralInRange<std::size_t>(0, 600);
      decodes(codec, input.ConsumeRemainingBytes<std::byte>(), count, count % 3 == 0);
      break;
    }
    default: damage_an_encoding(codec, input);
  }
  return 0;
}
