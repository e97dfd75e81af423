// Invariant sums. Every rank of one job runs these.
#include "tests/compression/compressed_test.hpp"

namespace ringlet::test {
namespace {

class InvariantSums : public CompressedTest {
 protected:
  InvariantSums() {
    const auto exchange = [&](const void* mine, void* all, std::size_t bytes) {
      world.run(all_gather(mine, all, bytes, DataType::byte));
    };
    invariant = init(rank, size, AllGather(exchange), {.sums = Options::Sums::invariant});
  }

  /// Of the ranks from `first` up to `end`.
  static Floats tree_sum(std::size_t count, unsigned first, unsigned end) {
    if (end - first == 1) return gaussian(count, first);
    const unsigned middle = first + std::bit_floor(end - first - 1);
    Floats sum = tree_sum(count, first, middle);
    add_to(sum, tree_sum(count, middle, end));
    return sum;
  }

  Communicator invariant;
};

TEST_F(InvariantSums, FollowOneTreeWhateverTheSizeOffsetAlgorithmAndCollective) {
  constexpr std::size_t kAll = 200'000;
  const Floats input = gaussian(kAll, rank), wanted = tree_sum(kAll, 0, size);
  const auto expect = [&](Call call, std::size_t first, std::size_t count) {
    for (const std::string_view name :
         {"", "ring", "fixed_one_shot", "fixed_direct", "fixed_tree"}) {
      if (!name.empty() && std::ranges::count(algorithms(call.collective), name) == 0) continue;
      Floats got(count);
      call.output = got.data();
      call.algorithm = name;
      call.codec = name == "ring" ? "lossless" : "";
      invariant.run(call);
      EXPECT_TRUE(same_bits(got, {wanted.data() + first, wanted.data() + first + count}))
          << name_of(call.collective) << " of " << call.count << " by " << name;
    }
  };
  for (const auto& [first, count] :
       {std::pair<std::size_t, std::size_t>{0, kAll}, {77, 1}, {3, 1001}}) {
    expect(allreduce(&input[first], nullptr, count, DataType::f32), first, count);
    for (const int root : {0, size - 1})
      expect(reduce(&input[first], nullptr, count, DataType::f32, root), first,
             rank == root ? count : 0);
    const std::size_t block = count / size;
    expect(reduce_scatter(&input[first], nullptr, block, DataType::f32), first + rank * block,
           block);
  }
}

TEST_F(InvariantSums, DoNotDependOnWhereTheRanksAre) {
  std::vector<int> order(size);
  std::iota(order.begin(), order.end(), 0);
  std::mt19937 random(1);
  for (int turn = 0; turn < 4; ++turn) {
    std::ranges::shuffle(order, random);
    Communicator moved = invariant.subset(order);
    Floats values = gaussian(90'001, moved.rank());
    moved.run(allreduce(values.data(), values.data(), values.size(), DataType::f32));
    EXPECT_TRUE(same_bits(values, tree_sum(values.size(), 0, size)));
  }
}

TEST_F(InvariantSums, RefuseALossyCodec) {
  float value = 1;
  Call call = allreduce(&value, &value, 1, DataType::f32);
  call.codec = "int8";
  EXPECT_TRUE(
      throws({ErrorCode::invalid_argument, {"invariant", "int8"}}, [&] { invariant.run(call); }));
}

}  // namespace
}  // namespace ringlet::test
