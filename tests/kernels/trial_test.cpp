#include "kernels/trial.hpp"

#include <gtest/gtest.h>

namespace ringlet {
namespace {

TEST(RunningTrial, FollowsALastingChangeButNotOneResult) {
  RunningTrial trial;
  for (const bool truth : {true, false, true}) {
    trial.note(truth);
    trial.note(truth);
    EXPECT_EQ(trial.answer(), truth);
    for (int i = 0; i < 100; ++i) trial.note(truth);
    trial.note(!truth);
    EXPECT_EQ(trial.answer(), truth);
    trial.note(truth);
  }
}

TEST(RunningTrial, IsDueByTheBytesCopied) {
  RunningTrial trial;
  int trials = 0;
  for (int copy = 0; copy < 1010; ++copy) trials += trial.is_due(100'000) ? 1 : 0;
  EXPECT_EQ(trials, 50);
}

}  // namespace
}  // namespace ringlet
