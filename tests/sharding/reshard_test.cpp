// Resharding between real processes.
#include <csignal>

#include "tests/sharding/random_layouts.hpp"
#include "tests/sharding/refusals.hpp"
#include "tests/support/hosts.hpp"
#include "tests/support/job.hpp"

namespace ringlet::test {
namespace {

using Values = std::vector<std::int32_t>;

/// Which term of the sum a device holds, and of how many.
std::pair<int, int> term_on(const Sharding& layout, int device) {
  int term = 0;
  int terms = 1;
  for (const int axis : layout.partial()) {
    term = term * layout.mesh().shape()[axis] + layout.mesh().coordinates(device)[axis];
    terms *= layout.mesh().shape()[axis];
  }
  return {term, terms};
}

/// Element n of the whole tensor is 3n + 1. The terms of a sum all differ.
Values shard_on(const Sharding& layout, const TensorShape& shape, int device, bool summed) {
  if (!layout.mesh().contains(device)) return {};
  const auto [term, terms] = summed ? std::pair(0, 1) : term_on(layout, device);
  Values values;
  for (const std::size_t number : elements_of(layout.slice(shape, device), shape)) {
    const auto n = static_cast<std::int32_t>(number);
    values.push_back(term > 0 ? term * (n % 100 + 5)
                              : 3 * n + 1 - terms * (terms - 1) / 2 * (n % 100 + 5));
  }
  return values;
}

/// Reshards a tensor, checks the result, and returns the moves that it took.
std::vector<Move> expect_resharded(Communicator& world, const Sharding& from, const Sharding& to,
                                   const TensorShape& shape) {
  SCOPED_TRACE(from.text() + " to " + to.text() + " of " + testing::PrintToString(shape));
  Reshard reshard(world, from, to, shape, DataType::i32);
  const Values input = shard_on(from, shape, world.rank(), false);
  EXPECT_EQ(reshard.input_count(), input.size());
  Communicator terms = to.mesh().communicator(world, {to.partial().begin(), to.partial().end()});
  for (int run = 0; run < 2; ++run) {
    Values output(reshard.output_count(), -1);
    reshard.run(input.data(), output.data());
    if (terms) terms.run(allreduce(output.data(), output.data(), output.size(), DataType::i32));
    EXPECT_TRUE(output == shard_on(to, shape, world.rank(), true));
  }
  return reshard.moves();
}

JobShape eight_ranks() {
  return {8, {}, has_test_hosts() ? std::vector{0, 0, 1, 0, 1, 1, 0, 1} : std::vector<int>{}};
}

TEST(Reshards, OfRandomLayoutsEqualSlicingTheWholeTensor) {
  run_job(eight_ranks(), [](int) {
    Communicator world = init();
    std::mt19937 random(knob("TEST_SEED", 1));
    std::map<Move::Kind, int> seen;
    for (std::size_t trial = 0; trial < knob("TEST_CALLS", 250); ++trial) {
      TensorShape shape(below(random, 5));
      for (std::size_t& length : shape) length = below(random, 2) == 0 ? 8 : below(random, 14);
      if (!shape.empty() && trial % 5 == 0) shape[below(random, shape.size())] *= 64;
      const auto rule = [&] { return static_cast<Uneven>(below(random, 2)); };
      const Sharding from = random_layout(random, random_mesh(random, 8), shape.size(), rule());
      const Mesh mesh = trial % 4 == 0 ? random_mesh(random, 8) : from.mesh();
      const Sharding to =
          random_layout(random, mesh, shape.size(), trial % 7 == 0 ? rule() : from.uneven());
      for (const Move& move : expect_resharded(world, from, to, shape)) ++seen[move.kind];
    }
    EXPECT_EQ(seen.size(), 7) << "not every kind of move was tried";
  });
}

TEST(Reshards, OfManyRoundsAreRightInEveryKindOfMove) {
  run_job({4}, [](int) {
    Communicator world = init();
    const Mesh mesh({2, 2}, {"x", "y"});
    const Sharding rows(mesh, {{"x"}, {}}), columns(mesh, {{}, {"x"}}), whole(mesh, {{}, {}});
    const Sharding sum(mesh, {{}, {"y"}}, {"x"}), tiles(mesh, {{"x"}, {"y"}});
    const std::vector<std::pair<Sharding, Sharding>> pairs = {
        {rows, columns},
        {columns, rows},
        {columns, whole},
        {Sharding(mesh, {{"y"}, {}}, {"x"}), Sharding(mesh, {{"y"}, {"x"}})},
        {sum, whole},
        {tiles, Sharding(mesh, {{"y"}, {"x"}})},
        {tiles, Sharding(Mesh({3}, {}, {3, 1, 0}), {{}, {0}})}};
    for (const auto& [from, to] : pairs) expect_resharded(world, from, to, {803, 797});
  });
}

TEST(Reshards, RoundABf16SumOnce) {
  run_job({4}, [](int rank) {
    Communicator world = init();
    const Mesh mesh({2, 2});
    Reshard reshard(world, Sharding(mesh, {{}}, {0, 1}), Sharding(mesh, {{0}}), {1 << 16},
                    DataType::bf16);
    // 256 + 1 + 1 + 0 is 258. Where 256 + 1 is rounded on the way, it is 256.
    const std::vector<std::uint16_t> input(1 << 16, std::array{0x4380, 0x3f80, 0x3f80, 0}[rank]);
    std::vector<std::uint16_t> output(1 << 15);
    reshard.run(input.data(), output.data());
    EXPECT_EQ(std::ranges::count(output, 0x4381), std::ssize(output));
  });
}

TEST(Reshards, RefuseBadBuffersAndRanksThatDisagree) {
  run_job({2}, [](int rank) {
    Communicator world = init();
    const Sharding rows(Mesh({2}), {{0}, {}}), columns(Mesh({2}), {{}, {0}});
    EXPECT_TRUE(throws({ErrorCode::mismatch, {"reshard", "to (-, 0)"}, {1 - rank}}, [&] {
      Reshard(world, rows, columns, {4, 4 + 2UL * rank}, DataType::i32);
    }));
    Reshard reshard(world, rows, columns, {4, 4}, DataType::i32);
    Values buffer(16);
    EXPECT_REFUSED(reshard.run(nullptr, buffer.data()), "input is null");
    EXPECT_REFUSED(reshard.run(buffer.data(), buffer.data() + 7), "overlap");
    reshard.run(buffer.data(), buffer.data() + 8);
  });
}

/// Rank 0 shares no group with rank 3.
Reshard sum_and_gather(Communicator& world) {
  const Mesh mesh({2, 2});
  return {world, Sharding(mesh, {{0}, {}}, {1}), Sharding(mesh, {{}, {}}), {64, 64}, DataType::i32};
}

TEST(Reshards, EndWhenTheirCommunicatorIsAborted) {
  const Latch made(4), ended(4);
  run_job({4}, [&](int rank) {
    Communicator world = init();
    Reshard reshard = sum_and_gather(world);
    Values input(reshard.input_count()), output(reshard.output_count());
    made.arrive_and_wait();
    if (rank == 3) world.abort("it has no data");
    EXPECT_TRUE(throws({ErrorCode::aborted, {"it has no data"}, {3}},
                       [&] { reshard.run(input.data(), output.data()); }));
    ended.arrive_and_wait();
  });
}

TEST(Reshards, NameAKilledRankOnAllOthers) {
  const Latch under_way(4);
  Job job({4}, [&](int) {
    Communicator world = init();
    Reshard reshard = sum_and_gather(world);
    Values input(reshard.input_count()), output(reshard.output_count());
    reshard.run(input.data(), output.data());
    under_way.arrive();
    EXPECT_TRUE(throws({ErrorCode::peer_lost, {}, {3}}, [&] {
      for (;;) reshard.run(input.data(), output.data());
    }));
  });
  under_way.wait();
  job.signal(3, SIGKILL);
  job.finish({3});
}

}  // namespace
}  // namespace ringlet::test
