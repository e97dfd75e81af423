#include "base/inputs.hpp"

#include <gtest/gtest.h>

namespace ringlet {
namespace {

/// Options as they would be in a program from before `peer_timeout`.
struct OlderOptions {
  std::string name;
  std::chrono::milliseconds timeout;
};

struct NewerOptions {
  Options known;
  std::uint64_t added = 0;
};

TEST(Inputs, StructsOfTodaysSizeAreNotCopied) {
  const Call calls[2];
  EXPECT_EQ(&*Current<Call>(SizedInput::of(calls[1])), &calls[1]);
  const CurrentSpan<Call> current(SizedInput::of(std::span<const Call>(calls)));
  EXPECT_EQ((*current).data(), calls);
  EXPECT_EQ((*current).size(), 2u);
}

TEST(Inputs, FieldsThatAnOlderStructLacksGetTheirDefaults) {
  const OlderOptions older = {"older", std::chrono::seconds(5)};
  const Current<Options> current(SizedInput::of(older));
  EXPECT_EQ((*current).name, "older");
  EXPECT_EQ((*current).timeout, older.timeout);
  EXPECT_EQ((*current).peer_timeout, Options().peer_timeout);
  EXPECT_FALSE((*current).while_waiting);
}

TEST(Inputs, ASpanHasTheProgramsStride) {
  const OlderOptions older[] = {{"short", {}}, {std::string(100, 'x'), std::chrono::seconds(5)}};
  const CurrentSpan<Options> current(SizedInput::of(std::span<const OlderOptions>(older)));
  ASSERT_EQ((*current).size(), 2u);
  for (const int i : {0, 1}) {
    EXPECT_EQ((*current)[i].name, older[i].name);
    EXPECT_EQ((*current)[i].timeout, older[i].timeout);
    EXPECT_EQ((*current)[i].peer_timeout, Options().peer_timeout);
  }
  EXPECT_TRUE((*CurrentSpan<Options>(SizedInput::of(std::span<const OlderOptions>()))).empty());
}

TEST(Inputs, ANewerStructIsRefused) {
  const NewerOptions newer;
  EXPECT_THROW(Current<Options>(SizedInput::of(newer)), Error);
  EXPECT_THROW(CurrentSpan<Options>(SizedInput::of(newer)), Error);
}

}  // namespace
}  // namespace ringlet
