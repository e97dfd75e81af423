// The doctor's question and its answers, over the simulated control path. TEST_RANKS is the size.
#include "base/wire.hpp"
#include "cli/doctor/verdict.hpp"
#include "tests/simulator/rank.hpp"
#include "tests/support/checks.hpp"

namespace ringlet::sim {
namespace {

class DoctorsCall final : public Stream {
 public:
  explicit DoctorsCall(doctor::JobView& job) : job_(job) {}
  std::size_t write(std::string_view bytes) override {
    const std::size_t all = bytes.size();
    while (const auto letter = Letter::take(bytes)) job_.add(observe::report_from(letter->body));
    return all;
  }
  State read(std::string& bytes, bool /*thorough*/) override {
    bytes += std::exchange(question_, {});
    return State::open;
  }
  void vouch(bool /*is_complete*/) override {}

 private:
  doctor::JobView& job_;
  std::string question_ = pack(Letter{Signal::question, 1, pack(DoctorsQuestion{})});
};

TEST(Doctor, HearsAllRanksOfALargeJobInTimeAndFindsTheHungAndTheStoppedOne) {
  const int size = static_cast<int>(test::knob("TEST_RANKS", 64));
  World world(test::knob("TEST_SEED", 1));
  std::vector<int> hosts(size);
  for (int rank = 0; rank < size; ++rank) hosts[rank] = rank / 8;
  Network network(world, hosts);
  const int hung = 2 + static_cast<int>(world.below(size - 2)), stopped = 1;
  const auto configuration = std::make_shared<Configuration>();
  configuration->settings.metrics = false;
  configuration->settings.heartbeat = 1s;
  int begun = 0;
  bool may_go_on = false;
  for (int rank = 0; rank < size; ++rank) {
    start_rank(network[rank], configuration, [&](Node& node, Communicator& job) {
      job.run(barrier());
      ++begun;
      while (node.rank == hung && !may_go_on) node.threads.sleep_for(10ms);
      job.run(barrier());
      job.close();
    });
  }
  ASSERT_TRUE(world.run_until([&] { return begun == size; }, 1min));
  world.run_until([] { return false; }, 1100ms);

  network[stopped].threads.pause();
  doctor::JobView job;
  network[0].doctor = std::make_unique<DoctorsCall>(job);
  const Time start = world.now();
  EXPECT_TRUE(world.run_until([&] { return std::ssize(job.processes()) == size - 1; }, 1200ms));
  const auto before = test::Clock::now();
  std::vector<int> culprits;
  for (const doctor::Finding& finding : doctor::diagnose(job, 1))
    culprits.push_back(finding.ranks.at(0));
  EXPECT_EQ(culprits, (std::vector{stopped, hung}));
  fmt::print("{} ranks answered in {} simulated ms, and the verdict took {} real ms\n", size - 1,
             (world.now() - start) / 1ms, (test::Clock::now() - before) / 1ms);

  network[stopped].threads.resume();
  may_go_on = true;
  int ended = 0;
  EXPECT_TRUE(world.run_until(
      [&] {
        while (ended < size && network[ended].threads.have_ended()) ++ended;
        return ended == size;
      },
      1min));
}

/// The kinds of finding for a ring of four hosts, in which data for rank 0 is acknowledged late.
std::vector<std::string_view> findings_if_rank_0_waits(double seconds) {
  doctor::JobView job;
  for (int rank = 0; rank < 4; ++rank) {
    observe::ProcessReport report;
    report.process = rank + 1;
    report.host = fmt::format("host{}", rank);
    report.rank = rank;
    report.size = 4;
    report.windows.assign(observe::kWindowsOfALength, {1, rank == 0 ? seconds : 0.9, 20});
    report.links = {{fmt::format("host{}", (rank + 1) % 4), "slice", 3, rank == 3 ? 1.0 : 0, 1e6}};
    job.add(std::move(report));
  }
  std::vector<std::string_view> kinds;
  for (const doctor::Finding& found : doctor::diagnose(job, 1))
    kinds.push_back(name_of(found.kind));
  return kinds;
}

TEST(Verdict, BlamesLateAcknowledgementsOnAStragglerAndNotOnItsLink) {
  EXPECT_EQ(findings_if_rank_0_waits(0.02), std::vector<std::string_view>{"slow_rank"});
  EXPECT_EQ(findings_if_rank_0_waits(0.9), std::vector<std::string_view>{"slow_link"});
}

}  // namespace
}  // namespace ringlet::sim
