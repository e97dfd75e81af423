// What the collectives compute, against the serial reference.
#include <cmath>
#include <random>

#include "tests/support/ranks.hpp"

namespace ringlet::test {
namespace {

using enum DataType;

constexpr Collective kReductions[] = {Collective::allreduce, Collective::reduce,
                                      Collective::reduce_scatter, Collective::reduce_scatter_v};

/// The collective's algorithms, plus the empty name, which lets the library choose.
std::vector<std::string_view> choices(Collective collective) {
  std::vector<std::string_view> names = algorithms(collective);
  names.emplace_back();
  return names;
}

class Scans : public RanksTest {};

TEST_F(Scans, GiveEachRankTheSumOfThoseBeforeIt) {
  for (const std::size_t count : {0, 3, 70'000}) {
    std::vector<std::int32_t> own(count), before(count, -1);
    for (std::size_t i = 0; i < count; ++i) own[i] = static_cast<int>(i) * (rank + 1);
    world.run(exclusive_scan(own.data(), before.data(), count, i32));
    world.start(scan(own.data(), own.data(), count, i32)).wait();
    for (int i = 0; i < static_cast<int>(count); ++i) {
      ASSERT_EQ(own[i], i * (rank + 1) * (rank + 2) / 2);
      ASSERT_EQ(before[i], rank == 0 ? -1 : i * rank * (rank + 1) / 2);
    }
  }
}

TEST_F(Scans, RoundSixteenBitFloatsOnce) {
  std::uint16_t value = rank == 0 ? 0x4380 : rank <= 2 ? 0x3f80 : 0;  // 256, 1 and 1 in bf16.
  world.run(scan(&value, &value, 1, bf16));
  EXPECT_EQ(value, rank < 2 ? 0x4380 : 0x4381);
}

class Results : public RanksTest {
 protected:
  /// Runs the case under every algorithm, in place and not.
  AssertionResult always_right(Case what) {
    for (const std::string_view algorithm : choices(what.collective)) {
      for (const bool in_place : {false, true}) {
        what.algorithm = algorithm;
        what.in_place = in_place;
        what.seed = noise(++calls_, 0, 0) % 100'000;
        if (auto result = runs_right(world, what); !result) return result;
      }
    }
    return AssertionSuccess();
  }

 private:
  std::uint64_t calls_ = 0;
};

class EveryCollective : public Results, public testing::WithParamInterface<Collective> {
 protected:
  void sweep(DataType type, const std::vector<int>& counts) {
    for (int root = 0; root < (has_root(GetParam()) ? size : 1); ++root) {
      for (const std::size_t count : counts) {
        ASSERT_TRUE(always_right({GetParam(), count, type, Op::sum, root}));
      }
    }
  }
};

INSTANTIATE_TEST_SUITE_P(, EveryCollective, testing::ValuesIn(kCollectives),
                         [](const auto& test) { return std::string(name_of(test.param)); });

TEST_P(EveryCollective, IsRightAtEveryRoot) { sweep(f32, {1, 777}); }

TEST_P(EveryCollective, TakesFewerElementsThanRanks) {
  for (int count = 0; count <= size + 1 && !HasFailure(); ++count) sweep(i32, {count});
}

TEST_P(EveryCollective, IsRightAroundSmallMessageLimits) {
  sweep(u8, {32, 33, 224, 225});
  sweep(bf16, {8, 9, 56, 57});  // Their partials are twice as wide.
}

// These are the edges of tiles under RINGLET_TILE=1k.
TEST_P(EveryCollective, IsRightAroundSmallTiles) {
  sweep(u8, {1023, 1024, 1025, 5 * 1024 + 1});
  sweep(bf16, {256, 257, 256 * size + 1});
}

TEST_P(EveryCollective, IsRightAroundLargeTiles) {
  for (const std::size_t bytes : {16 << 10, (64 << 10) + 8, 256 << 10, (768 << 10) + 8}) {
    ASSERT_TRUE(always_right({GetParam(), bytes / 8, i64, Op::sum, size - 1}));
  }
}

TEST_P(EveryCollective, StaysWithinBuffersAtAnyOffset) {
  for (int turn = 0; turn < 3; ++turn) {
    const std::size_t slack = (rank + turn) % 3;
    for (const DataType type : {u8, f16, f64}) {
      for (const std::size_t count : {7, 1001}) {
        ASSERT_TRUE(
            always_right({.collective = GetParam(), .count = count, .type = type, .slack = slack}));
      }
    }
  }
}

using Numerics = Results;

TEST_F(Numerics, ShortPermutesOfOneSizeEachTakeTheirOwnWay) {
  for (std::uint64_t seed = 0; seed < 20; ++seed)
    ASSERT_TRUE(runs_right(world, {.collective = Collective::permute, .count = 4, .seed = seed}));
}

TEST_F(Numerics, EveryTypeHasItsOperators) {
  for (int number = 0; number <= static_cast<int>(c128); ++number) {
    const auto type = static_cast<DataType>(number);
    for (const Op op : operators_of(type)) {
      ASSERT_TRUE(always_right({Collective::allreduce, 3, type, op}));
      for (const Collective collective : kReductions) {
        ASSERT_TRUE(always_right({collective, 301, type, op, number % size}));
      }
    }
  }
}

TEST_F(Numerics, RandomFloatsGiveTheSameBitsOnAllRanksEveryTime) {
  std::mt19937 random(rank);
  std::normal_distribution<float> normal;
  for (const std::string_view algorithm : choices(Collective::allreduce)) {
    for (const std::size_t count : {5, 50, 20'011}) {
      std::vector<float> input(count);
      for (float& x : input) x = std::ldexp(normal(random), static_cast<int>(random() % 20));
      const auto total = [&] {
        std::vector<float> output(count);
        Call call = allreduce(input.data(), output.data(), count, f32);
        call.algorithm = algorithm;
        sleep_for(random() % 500 * 1us);  // Ranks arrive in another order each time.
        world.run(call);
        return output;
      };
      std::vector<float> first = total();
      world.run(broadcast(first.data(), first.data(), count, f32, 0));
      for (int again = 0; again < 3; ++again) ASSERT_EQ(total(), first) << algorithm;
    }
  }
}

/// Reduces arrays full of one 16-bit value in every way, and expects arrays full of another.
AssertionResult reduces_to(std::uint16_t answer, Communicator& world, std::uint16_t mine,
                           DataType type, Op op) {
  for (const std::size_t count : {1, 700}) {
    const std::vector<std::uint16_t> input(count * world.size(), mine);
    std::vector<std::uint16_t> output(count);
    for (Call call : {allreduce(input.data(), output.data(), count, type, op),
                      reduce(input.data(), output.data(), count, type, 0, op),
                      reduce_scatter(input.data(), output.data(), count, type, op)}) {
      for (const std::string_view algorithm : choices(call.collective)) {
        std::ranges::fill(output, 0);
        call.algorithm = algorithm;
        world.run(call);
        if (call.collective == Collective::reduce && world.rank() != 0) continue;
        if (output != std::vector(count, answer)) {
          return AssertionFailure() << name_of(call.collective) << " by '" << algorithm << "' gave "
                                    << testing::PrintToString(output);
        }
      }
    }
  }
  return AssertionSuccess();
}

TEST_F(Numerics, F16AverageNeitherOverflowsNorUnderflows) {
  constexpr std::uint16_t k60000 = 0x7b53, kLeast = 0x0001;
  ASSERT_TRUE(reduces_to(k60000, world, k60000, f16, Op::average));
  ASSERT_TRUE(reduces_to(kLeast, world, kLeast, f16, Op::average));
}

TEST_F(Numerics, Bf16SumIsRoundedOnce) {
  if (size < 5) GTEST_SKIP() << "needs 5 ranks";
  constexpr std::uint16_t k1 = 0x3f80, k256 = 0x4380, k260 = 0x4382;
  Communicator five = world.split(rank < 5 ? 0 : -1);
  for (int large = 0; five && large < 5; ++large) {
    ASSERT_TRUE(reduces_to(k260, five, rank == large ? k256 : k1, bf16, Op::sum));
  }
}

TEST_F(Numerics, NanSurvivesEveryOperator) {
  for (const Op op : operators_of(f32)) {
    for (const std::string_view algorithm : choices(Collective::allreduce)) {
      std::vector<float> x(size + 1, 1);
      x[rank] = NAN;
      Call call = allreduce(x.data(), x.data(), x.size(), f32, op);
      call.algorithm = algorithm;
      world.run(call);
      for (int i = 0; i <= size; ++i) {
        ASSERT_EQ(std::isnan(x[i]), i < size) << name_of(op) << " by " << algorithm;
      }
    }
  }
}

class Huge : public RanksTest {
 protected:
  static constexpr std::size_t kBytes = (std::size_t{1} << 31) + 5;

  // The period is prime, so that an offset that wrapped at a power of two shows.
  void fill(std::size_t factor) {
    for (std::size_t i = 0; i < kBytes; ++i) data[i] = i % 251 * factor;
  }
  std::size_t first_wrong(std::size_t factor) const {
    std::size_t i = 0;
    while (i < kBytes && data[i] == static_cast<std::uint8_t>(i % 251 * factor)) ++i;
    return i;
  }

  std::vector<std::uint8_t> data = std::vector<std::uint8_t>(kBytes);
};

TEST_F(Huge, AllreduceIsRightOnBothSidesOf2GiB) {
  fill(rank + 1);
  world.run(allreduce(data.data(), data.data(), kBytes, u8));
  EXPECT_EQ(first_wrong(size * (size + 1) / 2), kBytes);
}

TEST_F(Huge, BroadcastIsRightOnBothSidesOf2GiB) {
  if (rank == 0) fill(1);
  world.run(broadcast(data.data(), data.data(), kBytes, byte, 0));
  EXPECT_EQ(first_wrong(1), kBytes);
}

TEST_F(Huge, MessageIsRightOnBothSidesOf2GiB) {
  if (size < 2) GTEST_SKIP() << "needs 2 ranks";
  if (rank == 0) {
    fill(1);
    world.run(send(data.data(), kBytes, byte, 1));
  } else if (rank == 1) {
    EXPECT_EQ(world.run(receive(data.data(), kBytes, byte, 0)).bytes, kBytes);
    EXPECT_EQ(first_wrong(1), kBytes);
  }
}

}  // namespace
}  // namespace ringlet::test
