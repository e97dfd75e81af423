// Hosts that can be called only on some ports, or not at all. Run it on three hosts.
#include <dlfcn.h>

#include <csignal>

#include "tests/support/firewall.hpp"
#include "tests/support/job.hpp"

namespace ringlet::test {
namespace {

Environment on_known_port(Environment environment = {}) {
  environment.insert({{"RINGLET_RENDEZVOUS", "host0:29500"}, {"RINGLET_PORT", "29500"}});
  return environment;
}

/// Returns what it logged.
std::string join_and_work() {
  testing::internal::CaptureStderr();
  Communicator world = init();
  EXPECT_TRUE(runs_right(world, {.count = 300'000}));
  EXPECT_TRUE(runs_right(world, {.collective = Collective::all_to_all}));
  world.close();
  return testing::internal::GetCapturedStderr();
}

TEST(Firewalls, ThatLeaveNoPathFailInitOnAllRanksWithTheAddresses) {
  NEEDS_TEST_HOSTS();
  for (const char* verdict : {"drop", "reject with tcp reset"}) {
    const Change first = firewall(1, "1", verdict), second = firewall(2, "1", verdict);
    run_job({3, on_known_port({{"RINGLET_PEER_TIMEOUT", "2s"}}), {0, 1, 2}}, [](int) {
      EXPECT_TRUE(throws({ErrorCode::startup,
                          {"rank 1 (host1) and rank 2 (host2) cannot connect", "10.77.0.2:29500",
                           "10.77.0.3:29500", "RINGLET_PORT"},
                          {1, 2}},
                         [] { init(); }));
    });
  }
}

TEST(Firewalls, NeedOnlyTwoPortsARankForUcx) {
  NEEDS_TEST_HOSTS();
  const Change first = firewall(0, "29600-29603"), second = firewall(1, "29600-29603");
  const Environment own_ports{{"RINGLET_RENDEZVOUS", "host0:29600"}, {"RINGLET_PORT", "29600"}};
  run_job({4, own_ports, {0, 1, 0, 1}}, [](int) {
    EXPECT_EQ(join_and_work(), "");
    EXPECT_NE(dlopen("libucp.so.0", RTLD_NOW | RTLD_NOLOAD), nullptr);
    EXPECT_NE(std::system("ss -Hltn '( sport < :29600 or sport > :29603 )' | grep ."), 0);
  });
  // UCX cannot listen on a port that has just been closed, so this job may have to do without UCX.
  run_job({4, own_ports, {0, 1, 0, 1}}, [](int) { join_and_work(); });
}

TEST(Firewalls, ThatStopOnlyUcxCostAWarning) {
  NEEDS_TEST_HOSTS();
  for (const char* verdict : {"drop", "reject with tcp reset"}) {
    const Change first = firewall(0, "29500", verdict), second = firewall(1, "29500", verdict);
    const Latch warned;
    run_job({2, on_known_port(), {0, 1}}, [&](int) {
      if (join_and_work().find("UCX does not get through") != std::string::npos) warned.arrive();
    });
    EXPECT_TRUE(warned.is_open());
  }
}

TEST(Firewalls, NeedOnePortOnOneHostForEveryInit) {
  NEEDS_TEST_HOSTS();
  const Change first = firewall(0, "29500"), second = firewall(1);
  run_job({2, on_known_port(), {0, 1}}, [](int rank) {
    Communicator world = init();
    if (rank == 0) sleep_for(300ms);  // So the other calls before there is a rendezvous.
    EXPECT_EQ(join_and_work(), "");
    EXPECT_TRUE(works(world));
  });
}

// The ranks in the middle of the site first probe only each other, and miss nobody.
TEST(Firewalls, MayHideASiteWhoseHostsReachEachOther) {
  NEEDS_TEST_HOSTS();
  const Change first = firewall(1, "1", "ip saddr 10.77.0.1 drop"),
               second = firewall(2, "1", "ip saddr 10.77.0.1 drop");
  std::vector<int> hosts(22, 1);
  hosts[0] = 0;
  std::fill(hosts.begin() + 12, hosts.end(), 2);
  run_job({22, {}, hosts}, [](int) { EXPECT_EQ(join_and_work(), ""); });
}

TEST(Firewalls, MayForwardOtherPorts) {
  NEEDS_TEST_HOSTS();
  const Change first = firewall(0, "29500-29501"), second = firewall(1);
  // Host 1 can reach host 0 only at an address that neither has.
  const Change forwarding(
      on_host(1,
              "nft 'table ip way { chain forward { type nat hook output priority -100; "
              "tcp dport 4000 dnat to 10.77.0.1:29500; tcp dport 4001 dnat to 10.77.0.1:29501; }; "
              "chain direct { type filter hook output priority -300; ip daddr 10.77.0.1 tcp flags "
              "== syn drop; }; }'"),
      on_host(1, "nft delete table ip way"));
  run_job({3, on_known_port({{"RINGLET_RENDEZVOUS", "10.77.0.100:4000"}}), {0, 0, 1}},
          [](int rank) {
            if (rank < 2) set_variable("RINGLET_ADVERTISE", "10.77.0.100:4000");
            if (rank == 1) set_variable("RINGLET_RENDEZVOUS", "localhost:29500");
            EXPECT_EQ(join_and_work(), "");
          });
}

TEST(OneWay, RidesOutResetsAndAShortCut) {
  NEEDS_TEST_HOSTS();
  const Change wall = firewall(1);
  const Latch under_way(3), over;
  Job job({3, {{"RINGLET_PEER_TIMEOUT", "3s"}}, {0, 1, 1}}, [&](int) {
    Communicator world = init();
    under_way.arrive();
    for (std::uint64_t step = 0; !world.agree(over.is_open()); ++step)
      ASSERT_TRUE(runs_right(world, {.count = step % 2 == 0 ? 5U : 300'000U, .seed = step}));
    EXPECT_TRUE(works(world));
    world.close();
  });
  under_way.wait();
  for (int turn = 0; turn < 6; ++turn) {
    sleep_for(150ms);
    reset_connections(turn % 2, 1 - turn % 2);
  }
  sleep_for(500ms);
  {
    const Change cut("testnet cut host1", "testnet mend host1");
    sleep_for(2700ms);
  }
  over.arrive();
  job.finish();
}

TEST(OneWay, ProvesTheDeathOfEitherRank) {
  NEEDS_TEST_HOSTS();
  for (const int hidden : {0, 1}) {
    const Change wall = firewall(hidden, "29400");
    const Latch joined(2);
    Job job({2, {{"RINGLET_RENDEZVOUS", "host0:29400"}}, {0, 1}}, [&](int rank) {
      Communicator world = init();
      world.run(barrier());
      sleep_for(100ms);
      joined.arrive_and_wait();
      if (rank == 0) raise(SIGKILL);
      EXPECT_EQ(world.shrink().parent_ranks(), std::vector{1});
    });
    job.finish({0});
  }
}

TEST(OneWay, ThroughANatProvesNoDeath) {
  NEEDS_TEST_HOSTS();
  const Change wall = firewall(1);
  const Change nat(on_host(0,
                           "nft 'table ip nat { chain in { type nat hook input priority 100; "
                           "ip saddr 10.77.0.2 snat to 10.77.0.100; }; }'"),
                   on_host(0, "nft delete table ip nat"));
  const Latch joined(3);
  Job job({3, {{"RINGLET_PEER_TIMEOUT", "3s"}}, {0, 1, 1}}, [&](int rank) {
    Communicator world = init();
    EXPECT_TRUE(runs_right(world));
    joined.arrive_and_wait();
    if (rank != 0) raise(SIGKILL);
    EXPECT_TRUE(throws({ErrorCode::outcome_unknown}, [&] { world.shrink(); }));
  });
  job.finish({1, 2});
}

}  // namespace
}  // namespace ringlet::test
