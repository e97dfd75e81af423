// The real runtime, on simulated links and a simulated clock. TEST_SEED is the first schedule's
// seed, TEST_RUNS their number, and TEST_RANKS a large job's size.
#include "tests/simulator/schedule.hpp"
#include "tests/support/checks.hpp"

namespace ringlet::sim {
namespace {

using test::knob;

testing::AssertionResult keeps_its_promises(const Setup& setup) {
  const Result result = simulate(setup);
  if (result.broken_promises.empty()) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << "TEST_SEED=" << setup.seed << ": " << result.broken_promises[0] << "\n"
         << result.story;
}

TEST(Schedules, KeepEveryPromise) {
  const std::size_t first = knob("TEST_SEED", 1), runs = knob("TEST_RUNS", 300);
  int failures = 0;
  for (std::uint64_t seed = first; seed < first + runs && failures < 5; ++seed) {
    const testing::AssertionResult result = keeps_its_promises({seed});
    EXPECT_TRUE(result);
    failures += result ? 0 : 1;
  }
}

// Each cuts a long link for a millisecond less than the peer timeout.
TEST(Schedules, WithTheLongestHarmlessCutsLoseNobody) {
  for (const std::uint64_t seed : {6633, 12994, 36731, 43984})
    EXPECT_TRUE(keeps_its_promises({seed}));
}

TEST(Schedules, ReplayExactly) {
  for (std::uint64_t seed = 1; seed <= 20; ++seed) {
    const Result first = simulate({seed}), again = simulate({seed});
    EXPECT_EQ(first.trace, again.trace);
    EXPECT_EQ(first.story, again.story);
    EXPECT_NE(first.trace, simulate({seed + 1}).trace);
  }
}

TEST(LargeJobs, KeepEveryPromise) {
  for (const Weather weather :
       {Weather::passing, Weather::kills, Weather::one_loss, Weather::storm})
    EXPECT_TRUE(keeps_its_promises({knob("TEST_SEED", 1), weather, knob("TEST_RANKS", 64)}));
}

/// Whether some schedule splits into two jobs under Network::takes_resets_for_deaths. The schedule
/// must have `fault`, and none of the faults in `absent`.
bool finds_two_jobs(std::string_view fault, std::initializer_list<std::string_view> absent) {
  for (std::uint64_t seed = 1; seed <= 3000; ++seed) {
    const Result result = simulate({seed, Weather::storm, 4, true});
    const auto happened = [&](std::string_view what) {
      return result.story.find(what) != std::string::npos;
    };
    const auto is_split = [](const std::string& text) {
      return text.find("two jobs") != std::string::npos;
    };
    if (std::ranges::any_of(result.broken_promises, is_split) && happened(fault) &&
        std::ranges::none_of(absent, happened)) {
      return true;
    }
  }
  return false;
}

TEST(TheOldRule, GivesTwoJobsAfterAReset) {
  EXPECT_TRUE(finds_two_jobs("are reset", {" drops ", " rejects "}));
}

TEST(TheOldRule, GivesTwoJobsWhenOneSideEndsBehindACut) {
  EXPECT_TRUE(finds_two_jobs(" drops ", {"are reset", " rejects "}));
}

}  // namespace
}  // namespace ringlet::sim
