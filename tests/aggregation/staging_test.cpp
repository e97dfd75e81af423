// What the frameworks need of the aggregator, for tensors that live on a device.
#include <sys/mman.h>

#include "tests/aggregation/support.hpp"

namespace ringlet::test {
namespace {

TEST(Aggregator, PassesARoundThroughOneBuffer) {
  on_ranks(2, [](Communicator& world) {
    Floats buffer(100);
    Aggregator aggregator(world, Tensors{tensor("a", buffer), tensor("b", buffer)},
                          {.op = Op::sum, .bucket_bytes = 400});
    for (const int step : {0, 1}) {
      fill(buffer, whole, world.rank(), step);
      aggregator.submit(step == 0 ? "a" : "b");
      aggregator.wait_for(step == 0 ? "a" : "b");
      EXPECT_EQ(buffer, total(100, 2, step));
    }
    EXPECT_EQ(aggregator.wait(), 1);
  });
}

TEST(Aggregator, RefusesADevicesMemoryAsLocalStepsDo) {
  on_ranks(1, [](Communicator& world) {
    void* const reserved = mmap(nullptr, 8 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const Tensors tensors = {{"g", static_cast<char*>(reserved) + (4 << 20), DataType::f32, {4}}};
    const Expected refusal{ErrorCode::invalid_argument, {R"("g" is not in host memory)"}};
    EXPECT_TRUE(throws(refusal, [&] { Aggregator(world, tensors).submit("g"); }));
    EXPECT_TRUE(throws(refusal, [&] { LocalSteps(world, tensors, {}); }));
  });
}

TEST(Aggregator, SendsHalvesAsTheyAreWithoutWeights) {
  on_ranks(2, [](Communicator& world) {
    constexpr std::uint16_t kOne = 0x3f80, kTwo = 0x4000, kThree = 0x4040;
    std::vector<std::uint16_t> a(50'000, world.rank() == 0 ? kOne : kThree), b = a;
    const Tensors halves = {{"a", a.data(), DataType::bf16, {a.size()}},
                            {"b", b.data(), DataType::bf16, {b.size()}}};
    Aggregator aggregator(world, halves, {.weights = AggregatorOptions::Weights::off});
    EXPECT_TRUE(throws({ErrorCode::invalid_argument, {"without weights"}},
                       [&] { aggregator.set_weight(2); }));
    aggregator.submit("a");
    aggregator.submit("b");
    aggregator.wait();
    EXPECT_EQ(std::ranges::count(a, kTwo) + std::ranges::count(b, kTwo), 100'000);
    EXPECT_LT(aggregator.statistics().bytes_sent, 210'000U);
  });
}

}  // namespace
}  // namespace ringlet::test
