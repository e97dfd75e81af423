#include "team/membership/quorum.hpp"

#include <gtest/gtest.h>

namespace ringlet::team {
namespace {

TEST(Quorum, GivesATieToTheMemberThatTrainsAlsoIfTheWitnessCameFirst) {
  const Charter charter{.job = 7, .addresses = {1}};
  std::vector<Card> cards(2);
  cards[0].member = cards[0].address = 1;
  cards[0].is_witness = true;
  cards[1].member = 2;
  cards[1].has_state = true;
  Past past = judge_founding(whole_slices(cards), charter).past;
  past.epochs.erase(past.epochs.begin());
  past.progress.commits = 1;
  cards[0].past = cards[1].past = past;

  const auto objection_to = [&](const Card& alone) {
    return judge_going_on(whole_slices({&alone, 1}), charter).objection;
  };
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "no quorum", objection_to(cards[0]));
  EXPECT_EQ(objection_to(cards[1]), "");
}

}  // namespace
}  // namespace ringlet::team
