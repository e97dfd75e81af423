// Calls that are refused. Nothing happens, and the communicator goes on.
#include <sys/mman.h>

#include "tests/support/ranks.hpp"

namespace ringlet::test {
namespace {

using enum DataType;

class Arguments : public RanksTest {
 protected:
  Arguments() { input.write(0, Inputs{}.of(rank, 0, kBytes)); }

  void TearDown() override {
    EXPECT_TRUE(input.is_as_expected());
    EXPECT_TRUE(output.is_as_expected());
    EXPECT_TRUE(runs_right(world));
    RanksTest::TearDown();
  }

  /// Whether it is run, started or prepared.
  AssertionResult refused(const Call& call, std::vector<std::string> words = {}) {
    const Expected refusal{ErrorCode::invalid_argument, std::move(words)};
    if (auto result = throws(refusal, [&] { world.run(call); }); !result) return result;
    if (auto result = throws(refusal, [&] { world.start(call).wait(); }); !result) return result;
    return throws(refusal, [&] { world.prepare(call); });
  }

  static constexpr std::size_t kBytes = 4096;
  Buffer input{kBytes};
  Buffer output{kBytes};
  std::byte* const in = input.data();
  std::byte* const out = output.data();
};

TEST_F(Arguments, PartlyOverlappingBuffersAreRefused) {
  EXPECT_TRUE(refused(allreduce(in, in + 4, 8, f32), {"overlap"}));
  EXPECT_TRUE(refused(allreduce(in + 28, in, 8, f32), {"overlap"}));
  EXPECT_TRUE(refused(all_to_all(in, in + 4, 8, f32), {"overlap"}));
  EXPECT_TRUE(refused(all_gather(in + 4, in, 8, f32), {"overlap"}));
  EXPECT_TRUE(refused(reduce_scatter(in, in + 4, 8, f32), {"overlap"}));
}

TEST_F(Arguments, ARootOutsideTheCommunicatorIsRefused) {
  for (const int root : {-1, size}) {
    EXPECT_TRUE(refused(broadcast(in, out, 8, f32, root), {"root"}));
    EXPECT_TRUE(refused(reduce(in, out, 8, f32, root), {"root"}));
    EXPECT_TRUE(refused(gather(in, out, 8, f32, root), {"root"}));
    EXPECT_TRUE(refused(scatter(in, out, 8, f32, root), {"root"}));
  }
}

TEST_F(Arguments, ABadPeerOrTagIsRefused) {
  EXPECT_TRUE(refused(send(in, 8, f32, size)));
  EXPECT_TRUE(refused(send(in, 8, f32, kAnySource)));
  EXPECT_TRUE(refused(receive(out, 8, f32, size)));
  EXPECT_TRUE(refused(send(in, 8, f32, next, kAnyTag), {"tag"}));
  EXPECT_TRUE(refused(receive(out, 8, f32, previous, -2), {"tag"}));
}

TEST_F(Arguments, ANullBufferThatIsNeededIsRefused) {
  EXPECT_TRUE(refused(allreduce(nullptr, out, 8, f32), {"null"}));
  EXPECT_TRUE(refused(allreduce(in, nullptr, 8, f32), {"null"}));
  EXPECT_TRUE(refused(send(nullptr, 8, f32, next), {"null"}));
}

// A GPU's driver reserves its addresses in just this way.
TEST_F(Arguments, ADevicesMemoryIsRefusedAlsoInACallThatRepeats) {
  constexpr std::size_t kBytes = 8 << 20;
  void* const reserved = mmap(nullptr, kBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  void* const device = static_cast<char*>(reserved) + kBytes / 2;
  std::array<float, 8> sums{};
  world.run(allreduce(in, sums.data(), 8, f32));
  EXPECT_TRUE(refused(allreduce(device, out, 8, f32), {"input is not in host memory", "GPU"}));
  EXPECT_TRUE(refused(allreduce(in, device, 8, f32), {"output is not in host memory"}));
  EXPECT_TRUE(refused(send(device, 8, f32, next), {"host memory"}));
  munmap(reserved, kBytes);
}

TEST_F(Arguments, AnOperatorThatTheTypeLacksIsRefusedByName) {
  EXPECT_TRUE(refused(allreduce(in, out, 8, f32, Op::bit_xor), {"bit_xor", "f32"}));
  EXPECT_TRUE(refused(reduce(in, out, 8, c64, 0, Op::max), {"max", "c64"}));
  EXPECT_TRUE(refused(reduce_scatter(in, out, 8, byte, Op::sum), {"sum", "byte"}));
}

TEST_F(Arguments, ValuesOutsideTheEnumerationsAreRefused) {
  EXPECT_TRUE(refused(allreduce(in, out, 8, static_cast<DataType>(99))));
  EXPECT_TRUE(refused(allreduce(in, out, 8, f32, static_cast<Op>(99))));
  EXPECT_TRUE(refused({static_cast<Collective>(99), in, out, 8}));
}

TEST_F(Arguments, AnUnknownAlgorithmIsRefusedWithTheKnownOnes) {
  Call call = allreduce(in, out, 8, f32);
  call.algorithm = "gossip";
  EXPECT_TRUE(refused(call, {"gossip", "ring"}));
}

TEST_F(Arguments, ACountWhoseBytesOverflowIsRefused) {
  constexpr std::size_t kWrapsTo8Bytes = (std::size_t{1} << 61) + 1;
  EXPECT_TRUE(refused(allreduce(in, in, kWrapsTo8Bytes, f64)));
  EXPECT_TRUE(refused(all_to_all(in, in, SIZE_MAX / size / 2 + 1, u16)));
  const std::vector<std::size_t> counts(size, 1), offsets(size, SIZE_MAX);
  EXPECT_TRUE(refused(all_gather_v(in, out, {counts, offsets}, f64)));
}

TEST_F(Arguments, ALayoutOfTheWrongLengthIsRefused) {
  const std::vector<std::size_t> right(size, 1), wrong(size + 1, 1);
  EXPECT_TRUE(refused(all_gather_v(in, out, {wrong}, f32)));
  EXPECT_TRUE(refused(all_gather_v(in, out, {right, wrong}, f32)));
  EXPECT_TRUE(refused(all_to_all_v(in, {right}, out, {}, f32)));
}

TEST_F(Arguments, DestinationsThatAreNoPermutationAreRefused) {
  EXPECT_TRUE(refused(permute(in, out, 8, f32, std::vector(size + 1, kNobody))));
  EXPECT_TRUE(refused(permute(in, out, 8, f32, std::vector(size, size))));
  if (size == 1) return;
  EXPECT_TRUE(refused(permute(in, out, 8, f32, std::vector(size, 0))));
}

TEST_F(Arguments, OneBadCallStopsItsWholeGroup) {
  const Call calls[] = {allreduce(in, out, 8, u8), broadcast(in, out, 8, u8, size)};
  EXPECT_TRUE(throws({ErrorCode::invalid_argument}, [&] { world.run(calls); }));
}

TEST_F(Arguments, ARefusalOnOneRankDoesNotCountAsACall) {
  if (rank != 0) return;
  EXPECT_TRUE(refused(allreduce(nullptr, out, 8, f32)));
}

TEST_F(Arguments, BadMemberListsAreRefused) {
  for (const std::vector<int>& members : {std::vector<int>{}, {rank, rank}, {rank, size}}) {
    EXPECT_TRUE(throws({ErrorCode::invalid_argument}, [&] { world.subset(members); }));
  }
}

TEST_F(Arguments, AnEmptyHandleRefusesCalls) {
  EXPECT_TRUE(throws({ErrorCode::invalid_argument}, [] { Communicator().run(barrier()); }));
}

}  // namespace
}  // namespace ringlet::test
