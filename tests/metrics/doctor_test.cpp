// Random cases of each kind of trouble, on 8 ranks over 4 hosts. The doctor is asked once, on a
// random host. TEST_CASES is the number of each kind, and TEST_SEED the first one's seed.
#include "tests/metrics/doctor.hpp"

#include <csignal>
#include <random>

namespace ringlet::test {
namespace {

class Doctor : public testing::Test {
 protected:
  void SetUp() override { NEEDS_TEST_HOSTS(); }

  void for_each_case(const std::function<void()>& run) {
    for (std::size_t i = 0; i < knob("TEST_CASES", 1); ++i) {
      SCOPED_TRACE("TEST_SEED=" + std::to_string(knob("TEST_SEED", 1) + i));
      random.seed(knob("TEST_SEED", 1) + i);
      culprit = below(8);
      run();
    }
  }
  int below(int limit) { return static_cast<int>(random() % limit); }

  /// Each rank takes steps for ever, and does `before` ahead of each.
  json verdict_on(Clock::duration after, std::size_t floats,
                  const std::function<void(Grid& grid, int step)>& before,
                  const std::function<void(const Job& job)>& meanwhile = {}) {
    const Latch started(8);
    const Job job(eight_ranks(), [&](int) {
      Grid grid(init());
      grid.step();
      started.arrive_and_wait();
      try {
        for (int step = 0;; ++step) {
          before(grid, step);
          grid.step(floats);
        }
      } catch (const Error&) {
        sleep_for(1h);
      }
    });
    started.wait();
    if (meanwhile) meanwhile(job);
    sleep_for(after);
    const int host = below(4);
    return ask_doctor("", host);
  }

  std::mt19937 random;
  int culprit = 0;
};

TEST_F(Doctor, FindsNothingInAHealthyJob) {
  for_each_case([&] {
    const auto pause = below(4) * 10ms;
    const Change slower("for h in 0 1 2 3; do testnet rate host$h " +
                            std::to_string(200 + below(4) * 400) + "mbit; done",
                        "for h in 0 1 2 3; do testnet rate host$h 100gbit; done");
    const json verdict =
        verdict_on(1500ms, std::size_t{1} << (4 * below(6)), [&](Grid&, int) { sleep_for(pause); });
    EXPECT_EQ(verdict["findings"], json::array()) << verdict.dump(1);
    EXPECT_EQ(verdict["answers"], 8);
  });
}

TEST_F(Doctor, FollowsTheWaitsToAHungRank) {
  for_each_case([&] {
    const int last_step = below(4), place = below(3);
    const json verdict = verdict_on(1600ms, 1 << below(16), [&](Grid& grid, int step) {
      Communicator* const parts[] = {&grid.row, &grid.column, &grid.world};
      for (int part = 0; part < place; ++part) parts[part]->run(barrier());
      if (step == last_step && grid.world.rank() == culprit) sleep_for(1h);
      parts[place]->run(barrier());
    });
    EXPECT_TRUE(finds(verdict, "hung", {culprit}));
    EXPECT_TRUE(has(verdict.dump(), "Its last call was"));
  });
}

TEST_F(Doctor, FindsACycleOfWaits) {
  for_each_case([&] {
    const int other = (culprit + 1 + below(7)) % 8;
    const bool by_messages = below(2) == 0;
    const json verdict = verdict_on(1600ms, 10, [&](Grid& grid, int) {
      const int me = grid.world.rank(), pair[] = {culprit, other};
      if (me != culprit && me != other) return;
      if (by_messages) grid.world.run(receive(nullptr, 0, DataType::byte, culprit + other - me));
      std::array both = {grid.world.subset(pair), grid.world.subset(pair)};
      both[me == culprit ? 0 : 1].run(barrier());
    });
    EXPECT_TRUE(finds(verdict, "cycle", {std::min(culprit, other), std::max(culprit, other)}));
  });
}

TEST_F(Doctor, FindsRanksInDifferentCalls) {
  for_each_case([&] {
    const json verdict = verdict_on(1000ms, 10, [&](Grid& grid, int) {
      float value = 0;
      grid.world.run(grid.world.rank() == culprit ? barrier()
                                                  : allreduce(&value, &value, 1, DataType::f32));
    });
    ASSERT_TRUE(finds(verdict, "mismatch", {}));
    EXPECT_TRUE(has(verdict["findings"][0]["text"], "rank " + std::to_string(culprit) + " (host" +
                                                        std::to_string(culprit / 2) +
                                                        ") passed barrier"));
  });
}

TEST_F(Doctor, FindsARankThatDoesNotAnswer) {
  for_each_case([&] {
    const auto stop = [&](const Job& job) { job.signal(culprit, SIGSTOP); };
    EXPECT_TRUE(finds(verdict_on(
                          below(1500) * 1ms, 1000, [](Grid&, int) { sleep_for(10ms); }, stop),
                      "silent", {culprit}));
  });
}

TEST_F(Doctor, FindsASlowRank) {
  for_each_case([&] {
    const auto usual = below(3) * 10ms, more = (30 + below(70)) * 1ms;
    const json verdict = verdict_on(1500ms, 1 << below(14), [&](Grid& grid, int) {
      sleep_for(usual + (grid.world.rank() == culprit ? more : 0ms));
    });
    EXPECT_TRUE(finds(verdict, "slow_rank", {culprit}));
  });
}

TEST_F(Doctor, FindsASlowLink) {
  for_each_case([&] {
    const std::string host = "host" + std::to_string(culprit / 2);
    const Change slow("testnet rate " + host + " " + std::to_string(20 + below(80)) + "mbit",
                      "testnet rate " + host + " 100gbit");
    EXPECT_TRUE(
        finds(verdict_on(2s, 1 << (17 + below(4)), [](Grid&, int) {}), "slow_link", {host}));
  });
}

TEST_F(Doctor, FindsALossyLink) {
  for_each_case([&] {
    const std::string host = "host" + std::to_string(culprit / 2),
                      nft = "testnet on " + host + " nft ";
    std::optional<Change> lossy;
    const std::string rules =
        "'table inet loss { chain in { type filter hook input priority 0; meta length > 500 numgen "
        "random mod 100 < " +
        std::to_string(4 + below(6)) + " drop; }; }'";
    const auto lose = [&](const Job&) {
      lossy.emplace(nft + rules, nft + "delete table inet loss");
    };
    EXPECT_TRUE(finds(verdict_on(
                          2500ms, 1 << 18, [](Grid&, int) { sleep_for(10ms); }, lose),
                      "slow_link", {host}));
  });
}

}  // namespace
}  // namespace ringlet::test
