#include "base/wire.hpp"

#include "tests/support/checks.hpp"

namespace ringlet::test {
namespace {

struct Card {
  std::uint64_t id = 0;
  std::string name;
  std::vector<std::string> addresses;

  static void fields(auto& self, auto& visit) { visit(self.id, self.name, self.addresses); }
  bool operator==(const Card&) const = default;
};

std::vector<Card> cards() { return {{1, std::string("a\0b", 3), {"x", "", "yz"}}, {}}; }

TEST(Wire, NestedValuesComeBackEqual) {
  EXPECT_EQ(unpack<std::vector<Card>>(pack(cards())), cards());
}

TEST(Wire, SeveralValuesComeBackInOrder) {
  const std::string bytes = pack(7, std::string("seven"), 7.5);
  int number = 0;
  std::string text;
  double fraction = 0;
  Unpacker{bytes}(number, text, fraction);
  EXPECT_EQ(number, 7);
  EXPECT_EQ(text, "seven");
  EXPECT_EQ(fraction, 7.5);
}

TEST(Wire, AMessageCutAnywhereIsAnError) {
  const std::string bytes = pack(cards());
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_TRUE(throws({ErrorCode::system, {"cut short"}},
                       [&] { unpack<std::vector<Card>>(bytes.substr(0, size)); }));
  }
}

TEST(Wire, AHugeLengthIsRefusedBeforeAnythingIsAllocated) {
  EXPECT_TRUE(throws({ErrorCode::system}, [] { unpack<std::vector<Card>>(pack(UINT32_MAX)); }));
}

}  // namespace
}  // namespace ringlet::test
