// Collectives under codecs. Every rank of one job runs these.
#include <map>

#include "tests/compression/compressed_test.hpp"

namespace ringlet::test {
namespace {

using Quantised = CompressedTest;
using Sparse = CompressedTest;

/// The most that one encoding moves a value, as a share of the largest one.
double coarseness(const std::string& text) {
  if (text.starts_with("int4")) return 0.5 / 7;
  if (text.ends_with("stochastic")) return 1.0 / 127;
  return text == "int16" || text == "f16" ? 0x1p-11 : 0.5 / 127;
}

/// The largest error allowed after that many encodings of values up to `peak`.
double bound(const std::string& text, int encodings, double peak) {
  return 1.1 * encodings * (text.starts_with("dynamic") ? 0.01 : coarseness(text) * peak);
}

TEST_F(Quantised, AllreduceIsWithinTheBoundAndTheSameOnAllRanks) {
  for (const std::size_t count : {0, 1, 7, 129, 1001, 70001}) {
    const Floats exact = sum_over_ranks([&](int r) { return gaussian(count, r); });
    double peaks = 0;
    for (int r = 0; r < size; ++r) peaks += peak_of(gaussian(count, r));
    for (const std::string& text : kQuantisers) {
      for (const std::string& codec : {text, everywhere(text)}) {
        const Floats got = summed(gaussian(count, rank), codec);
        EXPECT_LE(largest_difference(got, exact),
                  bound(text, text.starts_with("dyn") ? size : 2, peaks))
            << codec << ", " << count;
        EXPECT_TRUE(is_the_same_everywhere(got)) << codec << ", " << count;
      }
    }
  }
}

TEST_F(Quantised, Int8ErrsByUnderOneInTenThousand) {
  const Floats exact = sum_over_ranks([](int r) { return gaussian(50000, r); });
  const double error =
      normalised_squared_error(summed(gaussian(50000, rank), "int8:links=all"), exact);
  EXPECT_LT(error, 1e-4);
  EXPECT_GT(error, size > 1 ? 4e-5 : -1);
}

TEST_F(Quantised, OtherCollectivesAreWithinTheBound) {
  constexpr std::size_t kBlock = 1001;
  const auto input_of = [&](int r) { return gaussian(kBlock * size, r); };
  const auto block_of = [&](const Floats& all, int block) {
    return Floats(&all[block * kBlock], &all[block * kBlock] + kBlock);
  };
  const Floats input = input_of(rank);
  for (const std::string& text : kQuantisers) {
    SCOPED_TRACE(text);
    Floats output(input.size());
    const float* in = input.data();
    run(broadcast(in, output.data(), input.size(), DataType::f32, size - 1), everywhere(text));
    EXPECT_LE(largest_difference(output, input_of(size - 1)), bound(text, 1, 5));
    EXPECT_TRUE(is_the_same_everywhere(output));

    run(all_gather(in, output.data(), kBlock, DataType::f32), everywhere(text));
    EXPECT_LE(largest_difference(block_of(output, next), block_of(input_of(next), 0)),
              bound(text, 1, 5));
    EXPECT_TRUE(is_the_same_everywhere(output));

    run(all_to_all(in, output.data(), kBlock, DataType::f32), everywhere(text));
    const double moved = largest_difference(block_of(output, next), block_of(input_of(next), rank));
    EXPECT_LE(moved, bound(text, 1, 5));
    EXPECT_EQ(moved > 0, size > 1);

    run(reduce_scatter(in, output.data(), kBlock, DataType::f32), everywhere(text));
    EXPECT_LE(largest_difference(block_of(output, 0), block_of(sum_over_ranks(input_of), rank)),
              bound(text, size, 10));
  }
}

TEST_F(Quantised, OtherCollectivesTakeSixteenBitTypes) {
  constexpr std::size_t kBlock = 1001;
  for (const DataType type : {DataType::bf16, DataType::f16}) {
    const Codec& cast = codec_named(name_of(type));
    std::vector<std::byte> input(2 * kBlock * size);
    cast.encode(gaussian(kBlock * size, rank), input.data(), 0);
    std::vector<std::byte> output(input.size());
    const std::byte* in = input.data();
    std::byte* out = output.data();
    for (const Call& call :
         {broadcast(in, out, kBlock, type, 0), all_gather(in, out, kBlock, type),
          all_to_all(in, out, kBlock, type), reduce_scatter(in, out, kBlock, type)}) {
      const auto result = [&](const char* text) {
        std::ranges::fill(output, std::byte{0});
        run(call, text);
        Floats values(kBlock * size);
        cast.decode(output, values, 0);
        return values;
      };
      const double error = normalised_squared_error(result("int8:links=all"), result("none"));
      EXPECT_LT(error, 1e-4) << name_of(call.collective) << ", " << name_of(type);
      EXPECT_EQ(error > 0, size > 1) << name_of(call.collective) << ", " << name_of(type);
    }
  }
}

/// int8, less its last byte.
class CutShort final : public Codec {
  CodecTraits traits() const override { return whole_.traits(); }
  std::size_t max_bytes(std::size_t count) const override { return whole_.max_bytes(count); }
  std::size_t encode(std::span<const float> values, std::byte* payload,
                     std::uint64_t seed) const override {
    return whole_.encode(values, payload, seed) - 1;
  }
  void decode(std::span<const std::byte> payload, std::span<float> values,
              std::uint64_t seed) const override {
    whole_.decode(payload, values, seed);
  }

  const Codec& whole_ = codec_named("int8");
};

TEST_F(Quantised, ADamagedPayloadFailsTheCallOnEveryRank) {
  if (size == 1) GTEST_SKIP() << "no link to compress";
  register_codec("cut", [](CodecParameters&) { return std::make_unique<CutShort>(); });
  Communicator doomed = world.duplicate();
  Floats values = gaussian(1001, rank);
  Call call = allreduce(values.data(), values.data(), values.size(), DataType::f32);
  call.codec = "cut:links=all";
  EXPECT_TRUE(throws({ErrorCode::system, {"allreduce", "cut", "payload is damaged"}},
                     [&] { doomed.run(call); }));
}

TEST_F(Quantised, ZerosStayAndExtremesStayFinite) {
  for (const char* text : {"int8:links=all", "int4:links=all", "topk:ratio=0.9,links=all"}) {
    EXPECT_EQ(summed(Floats(1001), text), Floats(1001));
    for (const float value : {1e-43F, 1.0F, FloatLimits::max() / static_cast<float>(size + 1)}) {
      Floats input(1001, value);
      std::fill_n(&input[300], 256, 0);
      const Floats got = summed(input, text);
      const Floats exact = sum_over_ranks([&](int) { return input; });
      EXPECT_LE(largest_difference(got, exact), exact[0] * 0.2) << text << ", " << value;
      EXPECT_EQ(Floats(&got[300], &got[556]), Floats(256));
    }
  }
}

TEST_F(Quantised, NothingIsLostWhereNoLinkIsCompressed) {
  const Floats input = whole_numbers(1001, rank);
  const Floats exact = sum_over_ranks([](int r) { return whole_numbers(1001, r); });
  for (const std::string text : {"int4", "topk", "randomk"}) {
    EXPECT_EQ(summed(input, text + ":links=slices") == exact, groups("slices").size() == 1) << text;
    EXPECT_EQ(summed(input, text) == exact, groups("hosts").size() == 1) << text;
  }
}

TEST_F(Quantised, RanksThatDisagreeOnTheCodecGetTheMismatchError) {
  if (size == 1) GTEST_SKIP() << "nobody to disagree with";
  const Floats input = gaussian(1001, rank);
  for (const auto& [first, others] : {std::pair{"int8:links=all", "int4:links=all"},
                                      {"topk:links=all", "none"},
                                      {"topk:links=all", "topk:links=all,ratio=0.02"}}) {
    Communicator doomed = world.duplicate();
    Floats output(input.size());
    Call call = allreduce(input.data(), output.data(), input.size(), DataType::f32);
    call.codec = rank == 0 ? first : others;
    EXPECT_TRUE(throws({ErrorCode::mismatch, {"codec"}}, [&] { doomed.run(call); })) << others;
  }
}

TEST_F(Sparse, TopKIsTheTopOfTheSumOfEachGroupsTop) {
  for (const std::size_t count : {0, 1, 7, 129, 1001, 40000}) {
    const std::size_t k = (count + 19) / 20;
    const auto input_of = [&](int r) { return whole_numbers(count, r); };
    const auto top = [&](const Floats& values) { return sorted_top(values, k); };
    for (const std::string links : {"all", "hosts", "slices"}) {
      if (groups(links).size() == 1) continue;
      Floats sum(count);
      for (const std::vector<int>& group : groups(links)) {
        Floats dense(count);
        for (const int r : group) add_to(dense, input_of(r));
        add_to(sum, top(dense));
      }
      EXPECT_TRUE(summed(input_of(rank), "topk:ratio=0.05,links=" + links) == top(sum))
          << count << ", " << links;
    }
  }
}

TEST_F(Sparse, TopKMovesUnderSixKWordsWhereverTheLargeValuesLie) {
  const std::size_t k = std::size_t{100} * size;
  const std::size_t count = 100 * k;
  const std::map<std::string, std::function<bool(std::size_t)>> places = {
      {"anywhere", [](std::size_t) { return true; }},
      {"one layer", [&](std::size_t i) { return i < k * size; }},
      {"one column", [&](std::size_t i) { return i % size == 0; }},
      {"the same on all ranks", [&](std::size_t i) { return i >= count - k; }}};
  for (const auto& [name, is_large] : places) {
    Floats values = gaussian(count, rank);
    for (std::size_t i = 0; i < count; ++i) values[i] *= is_large(i) ? 1e6F : 1;
    const Traffic before = world.traffic();
    summed(values, "topk:ratio=0.01,links=all");
    const Traffic after = world.traffic();
    for (const std::uint64_t bytes : {after.sent - before.sent, after.received - before.received}) {
      EXPECT_LT(bytes, 5 * k * sizeof(float)) << name;
      EXPECT_EQ(bytes > k * sizeof(float), size > 1) << name;
    }
  }
}

TEST_F(Sparse, ThresholdSumsAllThatReachesIt) {
  if (size == 1) GTEST_SKIP() << "no link to compress";
  for (const int tau : {1, 40, 1000}) {
    const Floats wanted = sum_over_ranks([&](int r) {
      Floats values = whole_numbers(5003, r);
      for (float& value : values) value = std::abs(value) >= static_cast<float>(tau) ? value : 0;
      return values;
    });
    EXPECT_TRUE(summed(whole_numbers(5003, rank),
                       "threshold:links=all,tau=" + std::to_string(tau)) == wanted);
  }
}

TEST_F(Sparse, RandomKFollowsTheSeed) {
  if (size == 1) GTEST_SKIP() << "no link to compress";
  const std::string text = "randomk:ratio=0.1,links=all";
  const Floats ones(1000, 1);
  const Floats got = summed(ones, text, nullptr, 5);
  EXPECT_EQ(std::ranges::count(got, 10 * size), 100);
  EXPECT_EQ(std::ranges::count(got, 0), 900);
  EXPECT_EQ(summed(ones, text, nullptr, 5), got);
  EXPECT_NE(summed(ones, text, nullptr, 6), got);
  const Floats unseeded = summed(ones, text);
  EXPECT_NE(summed(ones, text), unseeded);
  EXPECT_TRUE(is_the_same_everywhere(unseeded));
}

TEST_F(Sparse, RandomKInTilesKeepsItsShareAndEveryNaN) {
  if (size == 1) GTEST_SKIP() << "no link to compress";
  Floats input(70000, 1);
  Floats output(input.size());
  const Call call = broadcast(input.data(), output.data(), input.size(), DataType::f32, 0);
  run(call, "randomk:ratio=0.1,links=all");
  EXPECT_EQ(std::ranges::count(output, 10), 7000);
  EXPECT_EQ(std::ranges::count(output, 0), 63000);
  input[54321] = FloatLimits::quiet_NaN();
  run(call, "randomk:ratio=0.1,links=all");
  EXPECT_FALSE(is_finite(output));
}

/// A sparse codec that keeps only the first value. It is given the whole tensor at once.
class FirstOnly final : public Codec {
  CodecTraits traits() const override { return {.sparse = true, .ratio = 0.01}; }
  std::size_t max_bytes(std::size_t /*count*/) const override { return sizeof(float); }
  std::size_t encode(std::span<const float> values, std::byte* payload,
                     std::uint64_t /*seed*/) const override {
    std::memcpy(payload, values.data(), sizeof(float));
    return sizeof(float);
  }
  void decode(std::span<const std::byte> payload, std::span<float> values,
              std::uint64_t /*seed*/) const override {
    std::ranges::fill(values, 0);
    std::memcpy(values.data(), payload.data(), sizeof(float));
  }
};

TEST_F(Sparse, AUsersCodecIsShownTheWholeTensor) {
  if (size == 1) GTEST_SKIP() << "no link to compress";
  register_codec("first", [](CodecParameters&) { return std::make_unique<FirstOnly>(); });
  ErrorFeedback feedback;
  Floats wanted(100000);
  wanted[0] = static_cast<float>(size);
  EXPECT_TRUE(summed(Floats(100000, 1), "first:links=all", &feedback) == wanted);
  EXPECT_EQ(std::ranges::count(feedback.residual(), 1), 99999);
}

}  // namespace
}  // namespace ringlet::test
