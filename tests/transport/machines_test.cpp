// Machines that are small, locked down, crowded or oddly connected.
#include <sched.h>
#include <seccomp.h>
#include <sys/resource.h>

#include <fstream>

#include "tests/support/hosts.hpp"
#include "tests/support/job.hpp"

namespace ringlet::test {
namespace {

namespace fs = std::filesystem;

void join_and_work(int /*rank*/) {
  Communicator world = init();
  EXPECT_TRUE(works(world));
  EXPECT_TRUE(runs_right(world, {.count = 500'000}));
}

void join_and_expect_hosts(const std::vector<int>& hosts) {
  Communicator world = init();
  for (int r = 0; r < world.size(); ++r) EXPECT_EQ(world.host_of(r), hosts[r]) << "of rank " << r;
  EXPECT_TRUE(works(world));
}

void deny_cross_process_reads() {
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  EXPECT_EQ(seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(process_vm_readv), 0), 0);
  EXPECT_EQ(seccomp_load(filter), 0);
  seccomp_release(filter);
}

void confine_to_two_cores() {
  cpu_set_t cores;
  must(sched_getaffinity(0, sizeof cores, &cores), "sched_getaffinity");
  for (int core = CPU_SETSIZE - 1; CPU_COUNT(&cores) > 2; --core) CPU_CLR(core, &cores);
  must(sched_setaffinity(0, sizeof cores, &cores), "sched_setaffinity");
}

/// Of all the process's threads.
double cpu_seconds() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
         static_cast<double>(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1e-6;
}

std::vector<fs::path> segments() {
  std::vector<fs::path> paths;
  for (const fs::directory_entry& entry : fs::directory_iterator("/dev/shm")) {
    if (entry.path().filename().string().starts_with("ringlet-")) paths.push_back(entry.path());
  }
  return paths;
}

TEST(Machines, SixteenRanksFitAContainersShm) {
  NEEDS_TEST_HOSTS();
  const Change shm = fresh_shm("64m");
  run_job({16}, [](int) { join_and_expect_hosts(std::vector(16, 0)); });
}

TEST(Machines, OneMegabyteOfShmIsEnough) {
  NEEDS_TEST_HOSTS();
  const Change shm = fresh_shm("1m");
  run_job({4}, join_and_work);
}

TEST(Machines, AFullShmIsDoneWithout) {
  NEEDS_TEST_HOSTS();
  const Change shm = fresh_shm("4k");
  run_job({3}, join_and_work);
}

TEST(Machines, CrossProcessReadsMayBeDeniedToAllRanksOrOne) {
  for (const int denied : {3, 1}) {
    run_job({3}, [&](int rank) {
      setenv("RINGLET_SINGLE_COPY", "on", 1);
      if (rank < denied) deny_cross_process_reads();
      join_and_work(rank);
    });
  }
}

TEST(Machines, OneHostnameWithSeparateShmIsTwoHosts) {
  NEEDS_TEST_HOSTS();
  run_job({3}, [](int rank) {
    if (rank == 1) use_own_shm();
    join_and_expect_hosts({0, 1, 0});
  });
}

TEST(Machines, TwoHostnamesWithOneShmAreOneHost) {
  NEEDS_TEST_HOSTS();
  run_job({3}, [](int rank) {
    if (rank == 1) use_own_hostname("container");
    join_and_expect_hosts({0, 0, 0});
  });
}

/// A device that is up and leads nowhere, with the address that Docker gives it on every host.
Change add_docker0(const std::string& host) {
  const std::string ip = "testnet on " + host + " ip ";
  return {ip + "link add docker0 type veth peer name nowhere && " + ip +
              "address add 172.17.0.1/16 dev docker0 && " + ip + "link set nowhere up && " + ip +
              "link set docker0 up",
          ip + "link delete docker0"};
}

TEST(Machines, TheRealLinkIsUsedDespiteDocker0AndALoopbackHostname) {
  NEEDS_TEST_HOSTS();
  const Change first = add_docker0("host0"), second = add_docker0("host1");
  const ScratchDirectory directory;
  std::ofstream(directory / "hosts") << "127.0.0.1 localhost\n127.0.1.1 host0 host1\n";
  run_job({.size = 4, .hosts = {0, 0, 1, 1}}, [&](int) {
    use_own_hosts_file(directory / "hosts");
    join_and_expect_hosts({0, 0, 1, 1});
  });
}

// UCX cuts long messages up and spreads them over the rails, so short ones overtake them.
TEST(Machines, MessagesMayTakeSeveralRails) {
  NEEDS_TEST_HOSTS();
  run_job({2,
           {{"RINGLET_SHM", "off"},
            {"RINGLET_INTERFACE", "lo,eth0"},
            {"UCX_MAX_EAGER_RAILS", "2"},
            {"UCX_MULTI_LANE_MAX_RATIO", "1000"},
            {"UCX_TCP_TX_SEG_SIZE", "8k"},
            {"UCX_TCP_RX_SEG_SIZE", "8k"}}},
          [](int) {
            Communicator world = init();
            for (int round = 0; round < 10; ++round) ASSERT_TRUE(works(world));
          });
}

using Crowding = LinkTest;
OVER_BOTH_LINKS(Crowding);

TEST_P(Crowding, RanksSleepWhileTheyWaitForALateOne) {
  run_job(ranks(8), [](int rank) {
    confine_to_two_cores();
    Communicator world = init();
    EXPECT_TRUE(runs_right(world));
    const double before = cpu_seconds();
    if (rank == 7) sleep_for(5s);
    EXPECT_TRUE(runs_right(world));
    EXPECT_LT(cpu_seconds() - before, 0.05 * 5);
  });
}

// A rank that spun until it was preempted would burn a millisecond or more in most steps.
TEST_P(Crowding, RanksDoNotSpinAwayTheirTimeSlices) {
  run_job(ranks(8), [](int) {
    constexpr int kSteps = 500;
    confine_to_two_cores();
    Communicator world = init();
    world.run(barrier());
    const double before = cpu_seconds();
    for (int step = 0; step < kSteps; ++step) world.run(barrier());
    EXPECT_LT((cpu_seconds() - before) / kSteps, 1e-3);
  });
}

TEST(Segments, ArePrivateAndGoneAfterExit) {
  NEEDS_TEST_HOSTS();
  const Change shm = fresh_shm("64m");
  run_job({2}, [](int) {
    Communicator world = init();
    EXPECT_FALSE(segments().empty());
    for (const fs::path& path : segments()) {
      EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
    }
    world.run(barrier());
  });
  EXPECT_EQ(segments(), std::vector<fs::path>{});
}

TEST(Segments, OfAKilledJobAreReclaimedAndALiveJobIsUnharmed) {
  NEEDS_TEST_HOSTS();
  const Change shm = fresh_shm("256m");
  const Latch live_joined(2), reclaimed;
  Job live({2}, [&](int) {
    Communicator world = init();
    live_joined.arrive();
    reclaimed.wait();
    EXPECT_TRUE(works(world));
  });
  live_joined.wait();
  const std::vector<fs::path> of_live_job = segments();

  for (const bool during_startup : {true, false}) {
    {
      const Latch under_way(2);
      const Job killed_at_scope_end({2}, [&](int rank) {
        const auto stall = [&] {
          under_way.arrive();
          sleep_for(1h);
        };
        const Communicator world =
            during_startup ? init(rank, 2, [&](const void*, void*, std::size_t) { stall(); })
                           : init();
        stall();
      });
      under_way.wait();
    }
    run_job({2}, [](int) { init().close(); });
    EXPECT_TRUE(std::ranges::is_permutation(segments(), of_live_job));
  }

  reclaimed.arrive();
  live.finish();
  EXPECT_EQ(segments(), std::vector<fs::path>{});
}

}  // namespace
}  // namespace ringlet::test
