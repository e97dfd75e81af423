// A team with a key trains for TEST_SECONDS, while its members are killed, stopped, cut off, reset
// and restarted at random. Every round must be right, and the oldest member's footprint flat.
// TEST_SEED chooses the faults, and TEST_SCALE multiplies the model's size.
#include <malloc.h>

#include <fstream>
#include <random>

#include "tests/faults/footprint.hpp"
#include "tests/support/firewall.hpp"
#include "tests/team/support.hpp"

namespace ringlet::test {
namespace {

bool has_counted_to(std::uint64_t rounds, const std::vector<float>& w) {
  for (std::size_t i = 0; i < w.size(); ++i) {
    if (w[i] != static_cast<float>(rounds * (i % 7))) return false;
  }
  return true;
}

/// Whether the members of a round had equal weights. `size` may include one that came too late.
bool are_equal_shares(const std::vector<float>& before, const std::vector<float>& after, int size) {
  std::vector<float> gains(before.size());
  std::ranges::transform(after, before, gains.begin(), std::minus());
  std::erase(gains, 0);
  const auto count = std::ssize(gains);
  return count >= size - 1 && std::ranges::count(gains, 12 / static_cast<float>(count)) == count;
}

class TeamSoak : public TeamTest {
 protected:
  /// Written by member 0, which is never killed, after each round.
  struct Footprint {
    std::atomic<std::size_t> heap_kilobytes, descriptors, threads;
  };

  /// In each round, every member adds i % 7 to element i of `w`, so the right model is known. It
  /// also adds 12 to its own element of `shares`, which shows how the round has weighted it.
  void count_up(int member) const {
    enter_host(member);
    Team team = join(options);
    std::vector<float> w(100'000 * knob("TEST_SCALE", 1)), shares(4);
    const Tensor parameters[] = {{"w", w.data(), DataType::f32, {w.size()}},
                                 {"shares", shares.data(), DataType::f32, {shares.size()}}};
    LocalSteps sync(team, parameters, local_sgd(1));
    while (!board->stops) {
      sleep_for(20ms);
      const std::vector<float> before = shares;
      const std::uint64_t next = sync.rounds() + 1;
      for (std::size_t i = 0; i < w.size(); ++i) w[i] += static_cast<float>(i % 7);
      shares[member] += 12;
      sync.step(1);
      const std::uint64_t rounds = sync.rounds();
      if (!has_counted_to(rounds, w) ||
          (rounds == next && !are_equal_shares(before, shares, team.size()))) {
        ++board->conflicts;
        FAIL() << "round " << rounds << " is wrong; the shares went from "
               << testing::PrintToString(before) << " to " << testing::PrintToString(shares);
      }
      board->rounds[member] = rounds;
      board->sizes[member] = team.size();
      if (member == 0) note_footprint();
    }
  }

  void strike() {
    const int victim = static_cast<int>(random_() % 4);
    std::vector others = everyone;
    std::erase(others, victim);
    const std::string host = "host" + std::to_string(victim);
    switch (random_() % 4) {
      case 0: reset_connections(victim, others[random_() % 3]); break;
      case 1: {
        const Change cut("testnet cut " + host, "testnet mend " + host);
        ASSERT_TRUE(train_together(others)) << host << " is cut off";
        break;
      }
      case 2:
        signal(victim, SIGSTOP);
        ASSERT_TRUE(train_together(others)) << host << " is stopped";
        signal(victim, SIGCONT);
        break;
      default:
        if (victim == 0) return;
        signal(victim, SIGKILL);
        ASSERT_TRUE(train_together(others)) << host << " is killed";
        start(victim, program);
        ++restarts;
    }
    ++faults;
  }

  const std::vector<int> everyone = {0, 1, 2, 3};
  const Program program = [this](int member) { count_up(member); };
  const std::shared_ptr<Footprint> footprint = make_shared_by_processes<Footprint>();
  int faults = 0;
  int restarts = 0;

 private:
  void note_footprint() const {
    const struct mallinfo2 heap = mallinfo2();
    footprint->heap_kilobytes = (heap.uordblks + heap.hblkhd) >> 10;
    footprint->descriptors = open_descriptors();
    footprint->threads = running_threads();
  }

  std::mt19937_64 random_{knob("TEST_SEED", 1)};
};

TEST_F(TeamSoak, GivesRightResultsAndAFlatFootprint) {
  NEEDS_TEST_HOSTS();
  const ScratchDirectory folder;
  std::ofstream(folder / "key") << "a key that is long enough for a test";
  environment = {
      {"RINGLET_KEY_FILE", folder / "key"}, {"RINGLET_PEER_TIMEOUT", "1s"}, {"RINGLET_LOG", "off"}};
  options.addresses = "host0:29500,host1:29500,host2:29500";  // The fourth is not listed.
  start_all(4, program);
  ASSERT_TRUE(train_together(everyone));

  constexpr int kPeriods = 10;
  const std::chrono::milliseconds period(knob("TEST_SECONDS", 60) * 1000 / kPeriods);
  std::vector<std::array<std::size_t, 3>> history;
  std::puts("rounds  faults  restarts  heap kB  descriptors  threads");
  for (int done = 0; done < kPeriods; ++done) {
    // Each figure is the period's least, since a join under way holds more for a moment.
    std::array<std::size_t, 3>& least = history.emplace_back();
    least.fill(SIZE_MAX);
    for (const Clock::time_point end = Clock::now() + period; Clock::now() < end;) {
      ASSERT_NO_FATAL_FAILURE(strike());
      ASSERT_TRUE(train_together(everyone));
      least = {std::min<std::size_t>(least[0], footprint->heap_kilobytes),
               std::min<std::size_t>(least[1], footprint->descriptors),
               std::min<std::size_t>(least[2], footprint->threads)};
    }
    std::cout << board->rounds[0] << '\t' << faults << '\t' << restarts << '\t' << least[0] << '\t'
              << least[1] << '\t' << least[2] << std::endl;
  }
  stop({0, 1, 2, 3});

  const auto [heap, descriptors, threads] = history[kPeriods / 2 - 1];
  EXPECT_LE(history.back()[0], heap + heap / 4);
  EXPECT_LE(history.back()[1], descriptors + 8);
  EXPECT_LE(history.back()[2], threads + 1);
}

}  // namespace
}  // namespace ringlet::test
