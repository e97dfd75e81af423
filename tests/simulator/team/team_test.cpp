// Teams on the real runtime, with simulated links and a simulated clock.
// TEST_SEED is the first schedule's seed, TEST_RUNS their number, and TEST_MEMBERS a large team's
// size. With TEST_LOG=3, the members' log shows what happened.
#include "base/log.hpp"
#include "shm/metrics/writer.hpp"
#include "tests/simulator/team/team_schedule.hpp"
#include "tests/support/checks.hpp"

namespace ringlet::sim {
namespace {

testing::AssertionResult team_keeps_its_promises(const TeamSetup& setup) {
  set_log_level(static_cast<LogLevel>(test::knob("TEST_LOG", 0)));
  // Else the process would move to a new metrics store for each member, and keep the old ones.
  metrics::Writer::instance().mute();
  const Result result = simulate_team(setup);
  if (result.broken_promises.empty()) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << "TEST_SEED=" << setup.seed << ": " << result.broken_promises[0] << "\n"
         << result.story;
}

TEST(Teams, KeepEveryPromise) {
  const std::size_t first = test::knob("TEST_SEED", 1), runs = test::knob("TEST_RUNS", 30);
  int failures = 0;
  for (std::uint64_t seed = first; seed < first + runs && failures < 5; ++seed) {
    const testing::AssertionResult result = team_keeps_its_promises({seed});
    EXPECT_TRUE(result);
    failures += result ? 0 : 1;
  }
}

TEST(Teams, ReplayExactly) {
  set_log_level(LogLevel::off);
  for (std::uint64_t seed = 1; seed <= 5; ++seed)
    EXPECT_EQ(simulate_team({seed}).trace, simulate_team({seed}).trace);
}

TEST(LargeTeams, KeepEveryPromise) {
  for (const TeamWeather weather :
       {TeamWeather::one_at_a_time, TeamWeather::outages, TeamWeather::storm})
    EXPECT_TRUE(team_keeps_its_promises(
        {test::knob("TEST_SEED", 1), weather, test::knob("TEST_MEMBERS", 24)}));
}

}  // namespace
}  // namespace ringlet::sim
