#include "compression/planes.hpp"

#include "tests/compression/payloads.hpp"

namespace ringlet::test {
namespace {

Payload packed(const Payload& items, std::size_t width) {
  Payload room(items.size());
  room.resize(pack_planes(items, width, room.data()));
  return room;
}

TEST(Planes, GiveBackEveryBitAndAreNeverLonger) {
  std::mt19937 random(1);
  for (const std::size_t width : {1, 2, 4, 8, 16}) {
    for (const std::size_t count : {0, 1, 255, 1001, 140'001}) {
      for (const unsigned kinds : {1, 5, 256}) {
        Payload items(count * width), back(items.size());
        for (std::byte& item : items) item = static_cast<std::byte>(random() % kinds);
        const Payload shorter = packed(items, width);
        EXPECT_LE(shorter.size(), count > 1000 && kinds < 256 ? items.size() / 2 : items.size());
        unpack_planes(shorter, width, back);
        EXPECT_TRUE(back == items) << count << " of " << width;
      }
    }
  }
}

TEST(Planes, ShortenGaussianBf16ByAThird) {
  const Payload halves = encoded("bf16", gaussian(60'000, 1));
  EXPECT_GT(static_cast<double>(halves.size()) / static_cast<double>(packed(halves, 2).size()),
            1.45);
}

TEST(Planes, RefuseAPayloadOfAnotherLength) {
  const Payload whole = encoded("lossless", gaussian(500, 1));
  for (std::size_t bytes = 0; bytes < whole.size() + 9;
       bytes += bytes + 1 == whole.size() ? 2 : 1) {
    Payload payload = whole;
    payload.resize(bytes);
    ASSERT_TRUE(throws({ErrorCode::system, {"damaged"}}, [&] {
      decoded("lossless", payload, 500);
    })) << bytes;
  }
}

}  // namespace
}  // namespace ringlet::test
