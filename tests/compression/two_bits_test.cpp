// int2, blocktopk and the rotation.
#include <set>

#include "tests/compression/payloads.hpp"

namespace ringlet::test {
namespace {

double error_of(const std::string& text, const Floats& values) {
  return normalised_squared_error(round_trip(text, values), values);
}

Floats with_outliers(Floats values, float factor) {
  for (std::size_t at = 5; at < values.size(); at += 128) values[at] = factor;
  return values;
}

TEST(Int2, ErrsNoMoreThanTheBestFourLevelsOnGaussianData) {
  const Floats values = gaussian(1 << 17, 1);
  EXPECT_LT(error_of("int2", values), 0.1175);  // The error of the Lloyd-Max quantiser.
  EXPECT_EQ(encoded("int2", values).size(), 1024 * 35);
}

TEST(TwoBits, AlwaysErrLessThanSendingNothing) {
  for (const char* text : {"int2", "int2:rotation=hadamard", "int2:block=5", "blocktopk"}) {
    for (const std::size_t count : {1, 7, 129, 1001, 4097}) {
      Floats cubes = gaussian(count, count);
      for (float& value : cubes) value = value * value * value;
      for (const Floats& values : {cubes, with_outliers(cubes, 1e6F), Floats(count, -3)})
        EXPECT_LT(error_of(text, values), 0.99) << text << ", " << count;
    }
  }
}

TEST(Int2, KeepsAConstantAndTheZerosBesideIt) {
  for (const float constant : {FloatLimits::max(), -FloatLimits::max(), FloatLimits::min(), 0.1F}) {
    Floats values(130, constant);
    values[3] = 0;
    const Floats got = round_trip("int2", values);
    EXPECT_LE(largest_difference(got, values), std::abs(constant) * 0.004) << constant;
    EXPECT_EQ(got[3], 0);
  }
}

TEST(Rotation, SpreadsAnOutlierAndFollowsTheSeed) {
  const Floats values = with_outliers(gaussian(1 << 14, 2), 15);
  EXPECT_LT(error_of("int4:rotation=hadamard", values), error_of("int4", values) / 5);
  EXPECT_NE(round_trip("int2:rotation=hadamard", values, 1),
            round_trip("int2:rotation=hadamard", values, 2));
  EXPECT_TRUE(is_finite(round_trip("int4:rotation=hadamard", Floats(256, FloatLimits::max() / 2))));
  EXPECT_TRUE(throws({ErrorCode::invalid_argument, {"power of two"}},
                     [] { codec_named("int4:block=100,rotation=hadamard"); }));
}

TEST(BlockTopK, SendsThePlacesAndSignsOfEachBlocksLargest) {
  for (const std::size_t keep : {1, 64, 333, 1024}) {
    for (const std::size_t count : {1, 7, 1001, 4096, 4097, 9000}) {
      const Floats values = gaussian(count, count);
      const Floats got = round_trip("blocktopk:keep=" + std::to_string(keep), values);
      for (std::size_t at = 0; at < count; at += 4096) {
        const std::size_t length = std::min<std::size_t>(4096, count - at);
        const Floats top =
            sorted_top({&values[at], &values[at] + length}, (keep * length + 4095) / 4096);
        std::set<float> sizes;
        for (std::size_t i = 0; i < length; ++i) {
          ASSERT_TRUE(top[i] == 0 ? got[at + i] == 0 : got[at + i] * top[i] > 0)
              << keep << " of " << count;
          sizes.insert(std::abs(got[at + i]));
        }
        EXPECT_LE(sizes.size(), 3U);
      }
    }
  }
  EXPECT_EQ(encoded("blocktopk", gaussian(4096, 1)).size(), 83U);
}

TEST(BlockTopK, RefusesMoreEntriesThanItKeeps) {
  Payload payload = encoded("blocktopk", gaussian(4096, 1));
  payload.back() = payload[payload.size() - 2] = std::byte{0xff};
  EXPECT_TRUE(
      throws({ErrorCode::system, {"damaged"}}, [&] { decoded("blocktopk", payload, 4096); }));
}

}  // namespace
}  // namespace ringlet::test
