#include "kernels/copy.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

#include "kernels/targets.hpp"

namespace ringlet {
namespace {

using Bytes = std::vector<std::byte>;

class Copy : public testing::TestWithParam<std::int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

INSTANTIATE_TEST_SUITE_P(On, Copy, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& info) { return hwy::TargetName(info.param); });

TEST_P(Copy, WritesItsDestinationsAndNothingElse) {
  std::mt19937 random(1);
  for (std::size_t bytes = 0; bytes < 5000; ++bytes) {
    Bytes source(bytes);
    std::ranges::generate(source, [&] { return static_cast<std::byte>(random()); });
    const std::size_t first = random() % 64, second = first + bytes + random() % 64;
    const bool twice = random() % 2 == 0, stream = random() % 2 == 0;
    Bytes actual(2 * bytes + 192), expected = actual;
    std::ranges::copy(source, &expected[first]);
    if (twice) std::ranges::copy(source, &expected[second]);
    copy_bytes(source.data(), bytes, &actual[first], twice ? &actual[second] : nullptr, stream);
    ASSERT_EQ(actual, expected) << bytes;
  }
}

TEST_P(Copy, TakesNullPointersWithNoBytes) { copy_bytes(nullptr, 0, nullptr, nullptr, true); }

}  // namespace
}  // namespace ringlet
