#include <cfenv>

#include "compression/convert.hpp"
#include "kernels/float_mode.hpp"
#include "kernels/targets.hpp"
#include "tests/compression/payloads.hpp"

namespace ringlet::test {
namespace {

/// Blocks of every size of number, with ties for the rounding and values that are not finite.
Floats awkward_values() {
  Floats values = {127, 0.5F, 1.5F, 2.5F, -0.5F, 0.49999997F, -0.0F};
  values.resize(128);
  for (const float factor : {1.0F, 0.0F, 1e-42F, 1e-38F, 1e-6F, 1e4F, 5e37F, 1.0F}) {
    const Floats block = times(gaussian(128, values.size()), factor);
    values.insert(values.end(), block.begin(), block.end());
  }
  values.insert(values.end(), {FloatLimits::infinity(), -FloatLimits::signaling_NaN(), 3});
  return values;
}

TEST(Quantisers, ErrByAtMostHalfAStep) {
  for (const auto& [text, most] : {std::pair{"int4", 7}, {"int8", 127}, {"int16", 32767}}) {
    for (const std::size_t count : {1, 7, 128, 129, 1001}) {
      const Floats values = gaussian(count, count);
      const Floats got = round_trip(text, values);
      for (std::size_t at = 0; at < count; at += 128) {
        const auto block = [&](const Floats& all) {
          return Floats(&all[at], all.data() + std::min(at + 128, count));
        };
        const double peak = peak_of(block(values));
        EXPECT_LE(largest_difference(block(got), block(values)), peak / most / 2 + peak * 0x1p-22)
            << text << ", " << count;
      }
    }
  }
}

TEST(Quantisers, HaveTheKnownErrorAndSizeOnGaussianData) {
  const Floats values = gaussian(1 << 17, 1);
  const auto error = [&](const char* text) {
    return normalised_squared_error(round_trip(text, values), values);
  };
  EXPECT_NEAR(error("int8"), 4.1e-5, 0.2e-5);
  EXPECT_NEAR(error("int4"), 1.4e-2, 0.1e-2);
  EXPECT_NEAR(error("int8:rounding=stochastic"), 8.3e-5, 0.4e-5);
  EXPECT_EQ(encoded("int8", values).size(), 1024 * 132);
  EXPECT_EQ(encoded("int4:block=256", values).size(), 512 * 132);
}

TEST(Codecs, RandomOnesAreUnbiased) {
  constexpr int kSeeds = 4000;
  const Floats values = gaussian(37, 2);
  // Five standard deviations of the mean.
  for (const auto& [text, slack] : {std::pair{"int4:rounding=stochastic", 5 * 0.5 / 7},
                                    {"randomk:ratio=0.25", 5 * std::sqrt(2.7)}}) {
    Floats sum(values.size());
    for (int seed = 1; seed <= kSeeds; ++seed) add_to(sum, round_trip(text, values, seed));
    EXPECT_LT(largest_difference(times(sum, 1.0F / kSeeds), values),
              peak_of(values) * slack / std::sqrt(kSeeds))
        << text;
  }
}

TEST(Codecs, KeepZerosAndStayFinite) {
  for (const std::string& text : all_codecs()) {
    SCOPED_TRACE(text);
    EXPECT_TRUE(round_trip(text, {}).empty());
    EXPECT_EQ(round_trip(text, Floats(300)), Floats(300));
    Floats values = gaussian(384, 3);
    std::fill_n(&values[128], 128, 0);
    const Floats got = round_trip(text, values);
    EXPECT_EQ(Floats(&got[128], &got[256]), Floats(128));
    EXPECT_TRUE(is_finite(round_trip(text, times(values, 1e-43F))));
  }
  for (const char* text :
       {"int4", "int8", "int16", "int16:rounding=stochastic", "dynamic:error=0"}) {
    for (const float constant : {FloatLimits::max(), -FloatLimits::max(), FloatLimits::min(),
                                 FloatLimits::denorm_min(), 0.1F}) {
      const Floats values(130, constant);
      EXPECT_LE(largest_difference(round_trip(text, values), values), std::abs(constant) * 0.004)
          << text << ", " << constant;
    }
  }
}

TEST(Codecs, NeverHideAValueThatIsNotFinite) {
  for (const std::string& text : all_codecs()) {
    for (const float bad : {FloatLimits::infinity(), std::bit_cast<float>(0xffffffff)}) {
      for (const std::size_t at : {0, 500, 1000}) {
        Floats values = gaussian(1001, 4);
        values[at] = bad;
        EXPECT_FALSE(is_finite(round_trip(text, values))) << text << ", " << at;
      }
    }
  }
}

TEST(Codecs, DecodeAndAddInOnePass) {
  for (const std::string& text : all_codecs()) {
    const Payload payload = encoded(text, gaussian(1001, 5));
    Floats fused = gaussian(1001, 6);
    Floats apart = fused;
    codec_named(text).decode_add(payload, fused, 1);
    add_to(apart, decoded(text, payload, 1001));
    EXPECT_EQ(fused, apart) << text;
  }
}

TEST(Codecs, GiveTheSameBitsOnEveryCpuAndInEveryMode) {
  const Floats values = awkward_values();
  const auto targets = hwy::SupportedAndGeneratedTargets();
  std::vector<std::string> texts = all_codecs();
  texts.insert(texts.end(), {"int4:block=77,rounding=stochastic", "dynamic:error=1e-40"});
  for (const std::string& text : texts) {
    const auto outcome = [&] {
      const Payload payload = encoded(text, values);
      Floats sum = values;
      codec_named(text).decode_add(payload, sum, 1);
      return std::tuple{payload, decoded(text, payload, values.size()), sum};
    };
    const auto wanted = outcome();
    for (const std::int64_t target : targets) {
      hwy::SetSupportedTargetsForTest(target);
      std::fesetround(FE_UPWARD);
#ifdef __x86_64__
      set_float_mode(float_mode() | 0x8040);  // Subnormals are flushed, and read as zero.
#endif
      const std::uint64_t mode = float_mode();
      const auto [payload, alone, sum] = outcome();
      EXPECT_EQ(float_mode(), mode);
      std::fesetenv(FE_DFL_ENV);
      hwy::SetSupportedTargetsForTest(0);
      EXPECT_TRUE(payload == std::get<0>(wanted) && same_bits(alone, std::get<1>(wanted)) &&
                  same_bits(sum, std::get<2>(wanted)))
          << text << " on " << hwy::TargetName(target);
    }
  }
}

TEST(Codecs, RefuseAPayloadOfAnotherLength) {
  for (const std::string& text : all_codecs()) {
    const Payload whole = encoded(text, gaussian(140, 7));
    for (std::size_t bytes = 0; bytes <= whole.size() + 8; ++bytes) {
      Payload payload = whole;
      payload.resize(bytes);
      if (bytes == whole.size()) continue;
      ASSERT_TRUE(throws({ErrorCode::system, {"damaged"}}, [&] { decoded(text, payload, 140); }))
          << text << ", " << bytes;
    }
  }
}

TEST(Codecs, RefuseImpossibleStepsWidthsAndIndices) {
  for (const auto& [text, at] :
       {std::pair{"int8", 3}, {"int2", 1}, {"dynamic", 0}, {"topk:ratio=0.1", 5}}) {
    Payload payload = encoded(text, gaussian(100, 8));
    payload[at] = std::byte{0xff};
    const std::string name = text;
    EXPECT_TRUE(
        throws({ErrorCode::system, {name, "damaged"}}, [&] { decoded(name, payload, 100); }));
  }
}

TEST(Casts, RoundToNearestEven) {
  EXPECT_EQ(round_trip("bf16", {257, 259, 258.5F}), (Floats{256, 260, 258}));
  EXPECT_EQ(round_trip("f16", {2049, 2051, 0x1.8p-24F, 65519}),
            (Floats{2048, 2052, 0x1p-23F, 65504}));
}

TEST(Dynamic, MeetsItsBoundWithTheFewestBits) {
  const Floats block = gaussian(128, 9);
  for (const auto& [factor, bytes] :
       {std::pair{0.0F, 69}, {0.001F, 69}, {0.05F, 133}, {10.0F, 261}, {1000.0F, 513}}) {
    const Floats values = times(block, factor);
    EXPECT_EQ(encoded("dynamic:error=0.001", values).size(), bytes) << factor;
    EXPECT_LE(largest_difference(round_trip("dynamic:error=0.001", values), values), 0.001);
  }
  Floats values = awkward_values();
  values.resize(values.size() - 3);
  EXPECT_EQ(round_trip("dynamic:error=0", values), values);
}

TEST(TopK, EqualsASort) {
  Floats rising(20000);
  std::iota(rising.begin(), rising.end(), -5000.0F);
  Floats few(20000);
  few[19999] = few[3] = -2;
  for (const Floats& values : {gaussian(1, 1), gaussian(7, 1), gaussian(100000, 1),
                               whole_numbers(30011, 2), Floats(9000, -1), rising, few}) {
    for (const int thousandths : {1, 70, 600, 1000}) {
      const std::size_t k = (values.size() * thousandths + 999) / 1000;
      EXPECT_TRUE(round_trip("topk:ratio=" + std::to_string(thousandths / 1e3), values) ==
                  sorted_top(values, k))
          << k << " of " << values.size();
    }
  }
}

TEST(TopK, IsExactEvenWhenItsSampleMisleads) {
  // At this size, about one sample in 70 holds too many of the large values.
  for (std::size_t seed = 0; seed < 500; ++seed) {
    const Floats values = gaussian(1024, seed);
    ASSERT_TRUE(round_trip("topk:ratio=0.0615", values) == sorted_top(values, 63)) << seed;
  }
}

TEST(Threshold, KeepsWhatReachesItAndIsNeverMuchAboveDense) {
  EXPECT_EQ(round_trip("threshold:tau=0.7", {0.7F, -0.69F, -3, 0, 0, 0}),
            (Floats{0.7F, 0, -3, 0, 0, 0}));
  const Floats values = gaussian(1000, 10);
  EXPECT_EQ(encoded("threshold:tau=0.1", values).size(), 4004);
  EXPECT_EQ(round_trip("threshold:tau=0", values), values);
  EXPECT_EQ(encoded("threshold:tau=100", values).size(), 4);
}

TEST(RandomK, SendsNoIndices) {
  const Floats values(1000, 2);
  EXPECT_EQ(encoded("randomk:ratio=0.07", values).size(), 70 * sizeof(float));
  EXPECT_EQ(std::ranges::count(round_trip("randomk:ratio=0.1", values), 20), 100);
  EXPECT_EQ(std::ranges::count(round_trip("randomk:ratio=0.3,scaling=off", values), 2), 300);
  EXPECT_NE(round_trip("randomk", values, 1), round_trip("randomk", values, 2));
}

}  // namespace
}  // namespace ringlet::test
