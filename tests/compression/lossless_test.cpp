// Collectives under the codec lossless. Every rank of one job runs these.
#include "tests/compression/compressed_test.hpp"
#include "tests/support/random_case.hpp"

namespace ringlet::test {
namespace {

class Lossless : public CompressedTest {
 protected:
  double bytes_for(const Call& call, std::string_view codec) {
    world.run(barrier());
    const std::uint64_t before = world.traffic().sent;
    run(call, codec);
    auto sent = static_cast<double>(world.traffic().sent - before);
    world.run(allreduce(&sent, &sent, 1, DataType::f64));
    return sent;
  }
};

TEST_F(Lossless, IsRightForEveryCollectiveTypeAndOperator) {
  std::mt19937_64 random(1);
  for (int turn = 0; turn < 150; ++turn) {
    Case what = random_case(random, size);
    if (what.collective == Collective::barrier) continue;
    what.count %= 20'000;
    const Trial trial(world, what);
    try {
      world.algorithm_for(trial.call());
    } catch (const Error&) {  // Its messages do not fit the tile.
      continue;
    }
    run(trial.call(), turn % 2 == 0 ? "lossless" : "lossless:links=all");
    ASSERT_TRUE(trial.is_right()) << "turn " << turn;
  }
}

TEST_F(Lossless, RoundsJustAsTheCallWithoutIt) {
  const Floats values = gaussian(70'001, rank);
  std::vector<std::uint16_t> halves(values.size());
  std::ranges::transform(values, halves.begin(),
                         [](float x) { return std::bit_cast<std::uint32_t>(x) >> 16; });
  std::vector<std::string_view> names = algorithms(Collective::allreduce);
  names.emplace_back();
  for (const std::string_view name : names) {
    for (const DataType type : {DataType::f32, DataType::bf16}) {
      Floats plain(values.size()), packed = plain;
      Call call =
          allreduce(type == DataType::f32 ? static_cast<const void*>(values.data()) : halves.data(),
                    plain.data(), values.size(), type, Op::average);
      call.algorithm = name;
      world.run(call);
      call.output = packed.data();
      run(call, "lossless:links=all");
      EXPECT_TRUE(same_bits(packed, plain)) << name << ", " << name_of(type);
    }
  }
}

TEST_F(Lossless, SavesBytesOnNumbersAndAddsNoneOnNoise) {
  Floats values = whole_numbers(50'000, 1);
  for (const std::size_t count : {std::size_t{1}, values.size()}) {
    const Call call = broadcast(values.data(), values.data(), count, DataType::f32, 0);
    EXPECT_LE(bytes_for(call, "lossless:links=all"),
              bytes_for(call, "none") * (count > 1 ? 0.8 : 1));
  }
  std::mt19937 random(1);
  for (float& value : values) value = std::bit_cast<float>(static_cast<std::uint32_t>(random()));
  const Call call = broadcast(values.data(), values.data(), values.size(), DataType::u32, 0);
  EXPECT_LE(bytes_for(call, "lossless:links=all"), bytes_for(call, "none"));
}

}  // namespace
}  // namespace ringlet::test
