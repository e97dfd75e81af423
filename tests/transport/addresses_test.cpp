// Hosts with several addresses, of which only some connect, and names that are not known at first.
#include <sys/mount.h>

#include <fstream>

#include "tests/support/firewall.hpp"
#include "tests/support/job.hpp"

namespace ringlet::test {
namespace {

/// Runs a script on a host, with N for its number from 1, and gives it its plain eth0 again later.
Change rewire(int host, std::string script) {
  std::ranges::replace(script, 'N', static_cast<char>('1' + host));
  return {
      on_host(host, "ip address flush dev eth0; " + script),
      on_host(
          host,
          "ip link delete extra 2>/dev/null || true; ip address flush dev eth0; ip address add " +
              address_of(host) + "/24 dev eth0")};
}

/// The job must work without a failed attempt at UCX first, which would be logged.
void expect_to_work_at_once(int /*rank*/) {
  testing::internal::CaptureStderr();
  Communicator world = init();
  EXPECT_TRUE(runs_right(world, {.count = 300'000}));
  world.close();
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST(Addresses, ThatConnectAreFoundAmongOthers) {
  NEEDS_TEST_HOSTS();
  const std::string real = "ip address add 10.77.0.N/24 dev eth0";
  const auto on_dead_nic = [](const std::string& address) {
    return "ip link add extra type veth peer name stub; ip link set stub up; ip link set extra up; "
           "ip address add " +
           address + " dev extra; ";
  };
  for (const std::string& script : {
           "ip address add 192.168.N.1/24 dev eth0; " + real,
           "ip address add 192.168.N.1/24 dev eth0; " + real + " label eth0:1",
           "ip address add 10.77.0.200/32 dev eth0; " + real,
           "ip address add fd00:N::1/64 dev eth0 nodad; " + real,
           on_dead_nic("10.1.1.N/24") + real,
           on_dead_nic("169.254.3.N/16") + real,
           on_dead_nic("172.17.0.1/16") + real,
       }) {
    SCOPED_TRACE(script);
    const Change first = rewire(0, script), second = rewire(1, script);
    run_job({3, {}, {0, 1, 1}}, expect_to_work_at_once);
  }
}

TEST(Addresses, OfBothFamiliesMix) {
  NEEDS_TEST_HOSTS();
  const std::string ipv4 = "ip address add 10.77.0.N/24 dev eth0; ";
  const std::string ipv6 = "ip address add fd00::N/64 dev eth0 nodad; ";
  const Change first = rewire(0, ipv4 + ipv6), second = rewire(1, ipv6);
  run_job({2, {{"RINGLET_RENDEZVOUS", "[fd00::1]:29500"}}, {0, 1}}, expect_to_work_at_once);
  const Change third = rewire(2, ipv6);
  run_job({2, {{"RINGLET_RENDEZVOUS", "[fd00::2]:29500"}}, {1, 2}}, expect_to_work_at_once);
}

TEST(Addresses, AreChosenAnewByEachInit) {
  NEEDS_TEST_HOSTS();
  run_job({4, {{"RINGLET_SHM", "off"}}, {0, 0, 1, 1}}, [](int rank) {
    Communicator pair = init(rank % 2, 2, "127.0.0.1:29400");
    pair.run(barrier());
    expect_to_work_at_once(rank);
    EXPECT_TRUE(runs_right(pair));
  });
}

TEST(Addresses, AreWaitedForUntilTheirNamesAreKnown) {
  NEEDS_TEST_HOSTS();
  const ScratchDirectory directory;
  std::ofstream(directory / "nsswitch.conf") << "hosts: files\n";  // So no name server is asked.
  std::ofstream(directory / "hosts") << "127.0.0.1 localhost\n";
  Job job({2, {{"RINGLET_RENDEZVOUS", "first.svc:29500"}}, {0, 1}}, [&](int rank) {
    use_own_hosts_file(directory / "hosts");
    must(mount((directory / "nsswitch.conf").c_str(), "/etc/nsswitch.conf", nullptr, MS_BIND,
               nullptr),
         "mount");
    if (rank == 1) set_variable("RINGLET_ADVERTISE", "second.svc");
    expect_to_work_at_once(rank);
  });
  for (const char* line : {"10.77.0.1 first.svc\n", "10.77.0.2 second.svc\n"}) {
    sleep_for(400ms);
    std::ofstream(directory / "hosts", std::ios::app) << line;
  }
  job.finish();
}

}  // namespace
}  // namespace ringlet::test
