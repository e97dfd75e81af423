#include "base/text.hpp"

#include "tests/support/checks.hpp"

namespace ringlet::test {
namespace {

using Pieces = std::vector<std::string_view>;

AssertionResult refused(std::string_view word, const std::function<void()>& action) {
  return throws({ErrorCode::invalid_argument, {std::string(word)}}, action);
}

TEST(Text, SplitDropsBlanksAndEmptyPieces) {
  EXPECT_EQ(split(" a, b c ,, ,d,", ','), (Pieces{"a", "b c", "d"}));
  EXPECT_EQ(split("", ','), Pieces{});
}

TEST(Text, WholeNumbersMustBeWholeAndInRange) {
  EXPECT_EQ(parse_int(" -1 ", -1, 9), -1);
  EXPECT_EQ(parse_int("9", -1, 9), 9);
  for (const char* text : {"", "-2", "10", "1.5", "3x", "99999999999999999999"}) {
    EXPECT_TRUE(refused("from -1 to 9", [&] { parse_int(text, -1, 9); })) << text;
  }
}

TEST(Text, SizesCountInPowersOf1024) {
  EXPECT_EQ(parse_bytes("4096"), 4096U);
  EXPECT_EQ(parse_bytes("64k"), 64U << 10);
  EXPECT_EQ(parse_bytes("1.5 MB"), 3U << 19);
  EXPECT_EQ(parse_bytes("8GiB"), std::size_t{8} << 30);
}

TEST(Text, BadSizesAreQuoted) {
  for (const char* text : {"k", "-1", "12q", "nan", "inf", "1e30"}) {
    EXPECT_TRUE(refused(text, [&] { parse_bytes(text); })) << text;
  }
}

TEST(Text, TimesWithNoUnitAreSeconds) {
  EXPECT_EQ(parse_duration("30"), 30s);
  EXPECT_EQ(parse_duration("500ms"), 500ms);
  EXPECT_EQ(parse_duration("1.5m"), 90s);
  EXPECT_EQ(parse_duration("2h"), 2h);
  EXPECT_TRUE(refused("such as", [] { parse_duration("soon"); }));
}

TEST(Text, ATinyTimeDoesNotBecomeZeroWhichMeansNoLimit) {
  EXPECT_EQ(parse_duration("0.0001s"), 1ms);
}

TEST(Text, TimesArePrintedAsTheyAreTyped) {
  for (const char* text : {"1500ms", "90s", "30m"}) {
    EXPECT_EQ(format_duration(parse_duration(text)), text);
  }
}

TEST(Text, ChoicesIgnoreCaseAndAreListedWhenNoneFits) {
  const Pieces names = {"ring", "tree"};
  EXPECT_EQ(parse_choice(" Tree", names, "algorithm"), 1U);
  EXPECT_TRUE(refused("ring, tree", [&] { parse_choice("star", names, "algorithm"); }));
}

TEST(Text, NearestNeedsTheFewestEdits) {
  const Pieces names = {"TILE", "TIMEOUT", "PEER_TIMEOUT"};
  EXPECT_EQ(nearest("TIMOUT", names), "TIMEOUT");
  EXPECT_EQ(nearest("PEERTIMEOUT", names), "PEER_TIMEOUT");
  EXPECT_EQ(nearest("", names), "TILE");
}

TEST(Text, EnumeratorsAreFoundByTheirNames) {
  for (int i = 0; i <= static_cast<int>(DataType::c128); ++i) {
    EXPECT_EQ(data_type_named(name_of(static_cast<DataType>(i))), static_cast<DataType>(i));
  }
  for (int i = 0; i <= static_cast<int>(Op::bit_xor); ++i) {
    EXPECT_EQ(op_named(name_of(static_cast<Op>(i))), static_cast<Op>(i));
  }
  for (int i = 0; i <= static_cast<int>(Collective::receive); ++i) {
    EXPECT_EQ(collective_named(name_of(static_cast<Collective>(i))), static_cast<Collective>(i));
  }
}

}  // namespace
}  // namespace ringlet::test
