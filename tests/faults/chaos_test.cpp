// Training loops that are killed, stopped and cut at random moments, and that shrink and retry.
// TEST_SEED chooses the faults, and TEST_FAULTS their number.
#include <bit>
#include <csignal>
#include <random>

#include "tests/faults/checked_run.hpp"
#include "tests/support/hosts.hpp"
#include "tests/support/job.hpp"

namespace ringlet::test {
namespace {

constexpr int kRanks = 6;

/// A bit for each rank of the first communicator.
using Set = unsigned;
constexpr Set bit(int rank) { return 1U << rank; }

/// Each rank writes its own record, and the test reads it. Nothing else is published.
struct Ledger {
  struct Record {
    std::atomic<Set> committed_with;
    std::atomic<Set> blamed;
    std::atomic<bool> told_unknown;
    std::atomic<Clock::time_point> learnt;  ///< When it learnt of a fault. The test clears it.
    std::atomic<Clock::time_point> regrouped;
  };
  std::array<Record, kRanks> ranks;
  std::array<std::atomic<Set>, 1 << 16> steps;  ///< Who committed each, as the first to do so says.
  std::atomic<bool> enough;
};

class Trainer {
 public:
  Trainer(Ledger& ledger, int id) : ledger_(ledger), mine_(ledger.ranks[id]) {}

  void run() {
    for (std::size_t step = 0;;) {
      int enough = ledger_.enough ? 1 : 0;
      if (!world_.agree(try_step(step, enough))) {
        note_fault();
        shrink();
        continue;
      }
      Set others = 0;
      ledger_.steps.at(step++).compare_exchange_strong(others, members());
      ASSERT_TRUE(others == 0 || others == members()) << "two jobs committed step " << step;
      if (mine_.committed_with != members()) mine_.regrouped = Clock::now();
      mine_.committed_with = members();
      if (enough != 0) return;
      sleep_for(500us);
    }
  }

 private:
  bool try_step(std::size_t step, int& enough) {
    try {
      constexpr std::size_t kCounts[] = {3, 1000, 70'000};
      checked_run(world_, {.count = kCounts[step % 3], .seed = step});
      world_.run(allreduce(&enough, &enough, 1, DataType::i32, Op::max));
      return true;
    } catch (const Error& error) {
      EXPECT_TRUE(matches({ErrorCode::peer_lost}, error));
      note_fault();
      for (const int rank : error.ranks()) mine_.blamed |= bit(ids_[rank]);
      return false;
    }
  }

  void note_fault() {
    if (mine_.learnt.load() == Clock::time_point()) mine_.learnt = Clock::now();
  }

  void shrink() {
    world_ = world_.shrink();
    std::vector<int> ids = world_.parent_ranks();
    for (int& id : ids) id = ids_[id];
    ids_ = ids;
  }

  Set members() const {
    Set set = 0;
    for (const int id : ids_) set |= bit(id);
    return set;
  }

  Ledger& ledger_;
  Ledger::Record& mine_;
  Communicator world_ = init();
  std::vector<int> ids_ = world_.parent_ranks();
};

class Chaos : public testing::Test {
 protected:
  void run_one_job(std::size_t most_faults) {
    ledger_ = make_shared_by_processes<Ledger>();
    shape_ = {kRanks, {{"RINGLET_PEER_TIMEOUT", "1s"}}};
    if (pick(4) == 0) shape_.environment["RINGLET_SHM"] = "off";
    for (int rank = 0; rank < kRanks && has_test_hosts(); ++rank) shape_.hosts.push_back(pick(2));
    Job job(shape_, [&](int rank) {
      try {
        Trainer(*ledger_, rank).run();
      } catch (const Error& error) {
        EXPECT_TRUE(matches({ErrorCode::outcome_unknown}, error));
        ledger_->ranks[rank].told_unknown = true;
      }
    });
    living_ = bit(kRanks) - 1;
    killed_.clear();
    await_step();
    while (std::popcount(living_) >= 3 && faults_ < most_faults && !HasFailure()) strike(job);
    ledger_->enough = true;
    job.finish(killed_);
    for (const int rank : ranks_in(living_)) expect_no_segments_beside(rank);
  }

  void report() const {
    for (const auto& [kind, worst] : worst_) {
      std::printf(
          "%-5s %3d times: all survivors knew within %4.0f ms, and went on %4.0f ms later\n",
          kind.c_str(), worst.times, worst.learning.count(), worst.regrouping.count());
    }
  }

  std::size_t faults_ = 0;

 private:
  struct Worst {
    int times = 0;
    std::chrono::duration<double, std::milli> learning{};
    std::chrono::duration<double, std::milli> regrouping{};
  };

  int pick(std::size_t count) { return static_cast<int>(random_() % count); }
  static std::vector<int> ranks_in(Set set) {
    std::vector<int> ranks;
    for (int rank = 0; rank < kRanks; ++rank) {
      if ((set & bit(rank)) != 0) ranks.push_back(rank);
    }
    return ranks;
  }
  int take_victim() {
    const int victim = ranks_in(living_)[pick(std::popcount(living_))];
    living_ &= ~bit(victim);
    ++faults_;
    return victim;
  }
  void kill_one(const Job& job) { job.signal(killed_.emplace_back(take_victim()), SIGKILL); }

  void strike(const Job& job) {
    sleep_for(std::chrono::microseconds(pick(20'000)));
    for (Ledger::Record& record : ledger_->ranks) record.learnt = Clock::time_point();
    Set far = 0;
    for (const int rank : ranks_in(has_test_hosts() ? living_ : 0))
      far |= shape_.hosts[rank] == 1 ? bit(rank) : 0;
    const int kind = pick(5);
    const Clock::time_point start = Clock::now();
    if (kind == 0) {
      const int victim = take_victim();
      job.signal(victim, SIGSTOP);
      judge("stop", start);
      job.signal(victim, SIGCONT);
      await_unknown(bit(victim));
    } else if (kind == 1 && far != 0 && far != living_) {
      const Set first = bit(std::countr_zero(living_));
      const int weight = 2 * std::popcount(far) + ((far & first) != 0 ? 1 : 0);
      const Set losers = weight > std::popcount(living_) ? living_ & ~far : far;
      living_ &= ~losers;
      ++faults_;
      const Change cut("testnet cut host1", "testnet mend host1");
      judge("cut", Clock::now());
      await_unknown(losers);
    } else {
      kill_one(job);
      if (kind == 2) {  // The second falls into the recovery from the first.
        sleep_for(std::chrono::microseconds(pick(60'000)));
        kill_one(job);
      }
      judge(kind == 2 ? "kills" : "kill", start);
    }
  }

  void await_step() const {
    for (const int rank : ranks_in(living_)) {
      ASSERT_TRUE(eventually([&] {
        return ledger_->ranks[rank].committed_with == living_ || ledger_->ranks[rank].told_unknown;
      })) << "rank "
          << rank << " does not go on with the set " << living_;
      ASSERT_FALSE(ledger_->ranks[rank].told_unknown) << "rank " << rank;
    }
  }

  void await_unknown(Set losers) const {
    for (const int rank : ranks_in(HasFailure() ? 0 : losers))
      ASSERT_TRUE(eventually([&] { return ledger_->ranks[rank].told_unknown.load(); }));
  }

  void judge(const std::string& kind, Clock::time_point start) {
    SCOPED_TRACE(kind + ", fault " + std::to_string(faults_));
    await_step();
    Worst& worst = worst_[kind];
    ++worst.times;
    for (const int rank : ranks_in(living_)) {
      const Ledger::Record& record = ledger_->ranks[rank];
      EXPECT_EQ(record.blamed & living_, 0U) << "rank " << rank << " blamed a survivor";
      const Clock::time_point learnt = record.learnt;
      worst.learning = std::max<decltype(worst.learning)>(worst.learning, learnt - start);
      worst.regrouping =
          std::max<decltype(worst.regrouping)>(worst.regrouping, record.regrouped.load() - learnt);
    }
  }

  void expect_no_segments_beside(int rank) const {
    if (!has_test_hosts()) return;
    const std::string look = "testnet on host" + std::to_string(shape_.hosts[rank]) +
                             " ls /dev/shm | grep -Ex 'ringlet-[0-9a-f]{16}'";
    EXPECT_NE(std::system(look.c_str()), 0);
  }

  std::mt19937_64 random_{knob("TEST_SEED", 1)};
  std::shared_ptr<Ledger> ledger_;
  JobShape shape_;
  Set living_ = 0;
  std::vector<int> killed_;
  std::map<std::string, Worst> worst_;
};

TEST_F(Chaos, BringsNoHangNoWrongSumAndNoSecondJob) {
  const std::size_t faults = knob("TEST_FAULTS", 8);
  while (faults_ < faults && !HasFailure()) run_one_job(faults);
  report();
}

TEST(Heartbeats, CostAHostNoMoreInALargerJob) {
  NEEDS_TEST_HOSTS();
  const auto bytes_so_far = [] {
    const std::unique_ptr<FILE, int (*)(FILE*)> pipe(popen("testnet bytes host1", "r"), pclose);
    std::array<char, 64> line{};
    return std::fgets(line.data(), line.size(), pipe.get()) != nullptr ? std::stod(line.data()) : 0;
  };
  const auto bytes_a_second = [&](int size) {
    std::vector<int> hosts(size);
    hosts[1] = 1;
    const Latch joined(size), measured;
    Job job({size, {{"RINGLET_HEARTBEAT", "100ms"}}, hosts}, [&](int) {
      Communicator world = init();
      const Communicator second = world.duplicate();
      EXPECT_TRUE(runs_right(world, {.collective = Collective::all_to_all}));
      joined.arrive();
      measured.wait();
    });
    joined.wait();
    sleep_for(300ms);
    const double before = bytes_so_far();
    const Clock::time_point start = Clock::now();
    sleep_for(3s);
    const double rate =
        (bytes_so_far() - before) / std::chrono::duration<double>(Clock::now() - start).count();
    measured.arrive();
    job.finish();
    std::printf("%2d ranks: one rank's host sends %.0f bytes a second\n", size, rate);
    return rate;
  };
  const double few = bytes_a_second(3);
  EXPECT_GT(few, 0);
  EXPECT_LT(bytes_a_second(24), 2 * few);
}

}  // namespace
}  // namespace ringlet::test
