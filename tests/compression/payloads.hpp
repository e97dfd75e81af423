// Runs a codec by itself.
#pragma once

#include "tests/compression/samples.hpp"

namespace ringlet::test {

using Payload = std::vector<std::byte>;

/// It encodes at an odd address, and checks that nothing is written past max_bytes.
inline Payload encoded(const std::string& text, const Floats& values, std::uint64_t seed = 1) {
  const Codec& codec = codec_named(text);
  Payload room(codec.max_bytes(values.size()) + 2, std::byte{0x5a});
  const std::size_t bytes = codec.encode(values, &room[1], seed);
  EXPECT_EQ(room.back(), std::byte{0x5a});
  return {&room[1], &room[1] + bytes};
}

inline Floats decoded(const std::string& text, const Payload& payload, std::size_t count,
                      std::uint64_t seed = 1) {
  Floats values(count, 99);
  codec_named(text).decode(payload, values, seed);
  return values;
}

inline Floats round_trip(const std::string& text, const Floats& values, std::uint64_t seed = 1) {
  return decoded(text, encoded(text, values, seed), values.size(), seed);
}

inline Floats times(Floats values, float factor) {
  for (float& value : values) value *= factor;
  return values;
}

}  // namespace ringlet::test
