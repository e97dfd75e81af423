#include "base/buffer_pool.hpp"

#include <gmock/gmock.h>
#include <ringlet/types.hpp>

#include <random>

namespace ringlet {
namespace {

constexpr std::size_t kMiB = 1 << 20;

TEST(BufferPool, StaticTakesAllAtTheStartAndServesAnySizeFromIt) {
  BufferPool pool;
  pool.follow(MemoryPolicy::parse("static:reserve=12M"));
  EXPECT_EQ(pool.held(), 12 * kMiB);
  for (const std::size_t bytes : {std::size_t{4096}, 4 * kMiB, std::size_t{64}, kMiB}) {
    std::vector<Buffer> all(12 * kMiB / bytes);
    for (Buffer& buffer : all) buffer = pool.take(bytes);
    EXPECT_THAT([&] { pool.take(1); }, testing::ThrowsMessage<OutOfMemory>(
                                           testing::HasSubstr("cap of 12 MiB (RINGLET_MEMORY)")));
  }
  pool.trim();
  EXPECT_EQ(pool.held(), 12 * kMiB);
}

TEST(BufferPool, DynamicGivesBackWhatAWholePeriodDidNotNeed) {
  using std::chrono::seconds;
  BufferPool pool;
  pool.follow(MemoryPolicy::parse("dynamic:reserve=1M, trim=2s"));
  pool.take(8 * kMiB);
  pool.tick(seconds(2));
  EXPECT_GE(pool.held(), 8 * kMiB);
  pool.tick(seconds(3));
  EXPECT_GE(pool.held(), 8 * kMiB);
  pool.tick(seconds(4));
  pool.tick(seconds(6));
  EXPECT_EQ(pool.held(), kMiB);
}

TEST(BufferPool, PooledKeepsAllUntilItIsTrimmed) {
  BufferPool pool;
  pool.follow(MemoryPolicy::parse("pooled"));
  const Buffer kept = pool.take(100);
  Buffer passing = pool.take(3 * kMiB);
  const std::byte* first = passing.get();
  passing.reset();
  for (int hour = 1; hour < 5; ++hour) pool.tick(std::chrono::hours(hour));
  EXPECT_EQ(pool.held(), 5 * kMiB);
  EXPECT_EQ(pool.take(4 * kMiB).get(), first);
  pool.trim();
  EXPECT_EQ(pool.held(), kMiB);
}

TEST(BufferPool, MakesRoomBelowItsCap) {
  BufferPool pool;
  pool.follow(MemoryPolicy::parse("pooled:cap=8M"));
  pool.take(2 * kMiB);
  pool.take(8 * kMiB);
  EXPECT_EQ(pool.held(), 8 * kMiB);
  EXPECT_THROW(pool.take(9 * kMiB), OutOfMemory);
}

TEST(BufferPool, BuffersNeverOverlap) {
  BufferPool pool;
  std::mt19937 random(1);
  std::vector<std::pair<Buffer, std::size_t>> held(100);
  for (int turn = 0; turn < 3000; ++turn) {
    const auto mark = static_cast<std::byte>(random() % held.size());
    auto& [buffer, bytes] = held[static_cast<int>(mark)];
    ASSERT_EQ(std::count(buffer.get(), buffer.get() + bytes, mark), bytes);
    bytes = random() % (2 << random() % 18);
    buffer = pool.take(bytes);
    ASSERT_EQ(reinterpret_cast<std::uintptr_t>(buffer.get()) % 64, 0);
    std::fill_n(buffer.get(), bytes, mark);
    if (turn % 100 == 0) pool.trim();
  }
  held.clear();
  pool.trim();
  EXPECT_EQ(pool.held(), 0);
}

TEST(BufferPool, RefusesAWrongPolicy) {
  for (const char* text :
       {"fixed", "static:cap=1G", "pooled:cap", "dynamic:reserve=2M,cap=1M", "static:reserve=0"}) {
    EXPECT_THROW(MemoryPolicy::parse(text), Error) << text;
  }
}

}  // namespace
}  // namespace ringlet
