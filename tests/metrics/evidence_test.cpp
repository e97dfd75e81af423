// Where the doctor's evidence comes from: calls from elsewhere, dumps, and traces.
#include <csignal>
#include <fstream>

#include "tests/metrics/doctor.hpp"

namespace ringlet::test {
namespace {

class Evidence : public testing::Test {
 protected:
  void SetUp() override { NEEDS_TEST_HOSTS(); }

  const ScratchDirectory scratch;
  const std::string folder = scratch / "out";
};

TEST_F(Evidence, IsGivenToACallFromElsewhereOnlyWithTheKey) {
  const std::string key = scratch / "key", other = scratch / "other";
  std::ofstream(key) << "a key that is long enough for a test";
  std::ofstream(other) << "another key that is long enough too";
  const Latch started(2), done;
  Job job({2, {{"RINGLET_KEY_FILE", key}, {"RINGLET_PORT", "29700"}}, {0, 1}}, [&](int rank) {
    Communicator world = init();
    started.arrive();
    if (rank == 0) done.wait();
    world.run(barrier());
  });
  started.wait();
  sleep_for(500ms);
  EXPECT_TRUE(finds(ask_doctor("host1:29700 --patience 300ms --key-file " + key, 3), "hung", {0}));
  for (const std::string& words :
       {std::string(), std::string("host1:29700"), "--key-file " + other}) {
    const Outcome refused = shell((kRinglet + "doctor ").append(words));
    EXPECT_TRUE(has(refused.output, "the job refuses")) << words;
    EXPECT_NE(refused.status, 0);
  }
  EXPECT_TRUE(has(shell(kRinglet + "doctor host3:29700").output, "no rank answers at"));
  done.arrive();
  job.finish();
}

TEST_F(Evidence, CoversJobsThatASecondInitHasJoined) {
  const Latch started(2);
  const Job job({2, {}, {0, 1}}, [&](int rank) {
    const Communicator inside = init(0, 1, "localhost:1");
    Communicator across = init({.name = "across"});
    started.arrive();
    if (rank == 1) sleep_for(1h);
    across.run(barrier());
  });
  started.wait();
  EXPECT_TRUE(
      eventually([] { return total("ringlet_peer_stall_seconds_total", {"peer=\"1\""}) > 0.5; }));
  EXPECT_EQ(total("ringlet_rank_waits_for", {"peer=\"1\""}), 1);
  EXPECT_TRUE(finds(ask_doctor("--patience 300ms"), "hung", {1}));
  EXPECT_TRUE(eventually(
      [] { return total("ringlet_peer_sent_bytes_total", {"peer_host=\"host1\""}) > 0; }));
}

TEST_F(Evidence, CoversWhatIsLeftOfAJobAfterALoss) {
  const Latch shrunk(3);
  const Job job({4, {}, {0, 1, 2, 3}}, [&](int rank) {
    Communicator world = init();
    world.run(barrier());
    if (rank == 3) _exit(0);
    EXPECT_THROW(for (;;) world.run(barrier()), Error);
    Communicator rest = world.shrink();
    shrunk.arrive();
    if (rank == 2) sleep_for(1h);
    rest.run(barrier());
  });
  shrunk.wait();
  sleep_for(800ms);
  EXPECT_TRUE(finds(ask_doctor("--patience 300ms"), "hung", {2}));
}

// Rank 5 hangs, so rank 4 waits in their row, and only the others' columns have a timeout.
TEST_F(Evidence, InATimeoutAndInDumpsNamesTheRootOfTheWaits) {
  const Latch timed_out(3);
  {
    const Job job(eight_ranks({{"RINGLET_DUMP", folder}}), [&](int rank) {
      Grid grid(init());
      grid.step();
      if (rank == 5) sleep_for(1h);
      if (rank % 2 == 0) grid.column.set_timeout(700ms);
      const Expected expected{
          ErrorCode::timeout,
          {"rank 2 (host2) did not make the call", "the waits lead to rank 5 of the job (host2)"}};
      if (throws(expected, [&] { grid.step(); })) timed_out.arrive();
      sleep_for(1h);
    });
    ASSERT_TRUE(eventually([&] { return timed_out.is_open(); }));
    ASSERT_TRUE(
        eventually([&] { return shell("grep -l report " + folder + "/*rank4-*").status == 0; }));
  }
  EXPECT_TRUE(finds(ask_doctor(folder), "hung", {5}));
  ASSERT_EQ(
      shell("cd " + folder + "; rm *rank4-*; truncate -s 300 *rank0-*; echo [] >dump-odd.json")
          .status,
      0);
  const json verdict = ask_doctor(folder);
  EXPECT_TRUE(finds(verdict, "hung", {5}));
  EXPECT_TRUE(has(verdict["notes"].dump(), "rank0-1.json is left out"));
}

TEST_F(Evidence, InDumpsNamesAMismatchOrADeathAndNotTheirVictims) {
  for (const bool dies : {false, true}) {
    Job job({3, {{"RINGLET_DUMP", folder}}}, [&](int rank) {
      Communicator world = init();
      world.run(barrier());
      if (rank == 1 && dies) sleep_for(300ms), raise(SIGKILL);
      std::array<int, 2> values{};
      EXPECT_THROW(
          world.run(allreduce(values.data(), values.data(), rank == 1 ? 2 : 1, DataType::i32)),
          Error);
    });
    job.finish(dies ? std::vector{1} : std::vector<int>());
    EXPECT_TRUE(finds(ask_doctor(folder), dies ? "silent" : "mismatch", {1}));
  }
}

TEST_F(Evidence, InADumpOfTheFirstReleaseIsRead) {
  std::filesystem::create_directory(folder);
  EXPECT_TRUE(has(shell(kRinglet + "doctor " + folder).output, "holds no dump"));
  json dump = json::parse(read_file(RINGLET_SOURCE "/tests/metrics/dump-v1.json"));
  std::ofstream(folder + "/dump-0-rank0-1.json") << dump;
  EXPECT_TRUE(has(ask_doctor(folder).dump(), "rank 2 (host0) did not make the call"));
  dump["communicators"][1]["under_way"].clear();
  for (json& communicator : dump["communicators"]) communicator["rank"] = 2;
  std::ofstream(folder + "/dump-0-rank2-1.json") << dump;
  EXPECT_TRUE(finds(ask_doctor(folder), "hung", {2}));
}

TEST_F(Evidence, InTracesIsMergedOntoOneClock) {
  run_job({3, {{"RINGLET_TRACE", folder}}, {0, 1, 2}}, [](int rank) {
    Communicator world = init();
    for (int call = 0; call < 30; ++call) {
      sleep_for(call % 3 == rank ? 3ms : 0ms);
      world.run(barrier());
    }
  });
  // Rank 1's clock is 7 s ahead, and it was killed in the middle of a line.
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (!entry.path().string().ends_with("rank1.json")) continue;
    json events = json::parse(read_file(entry.path()));
    std::ofstream file(entry.path());
    for (json& event : events) {
      if (event.contains("ts")) event["ts"] = event["ts"].get<double>() + 7e6;
      file << event << ",\n";
    }
    file << "{\"ph\":\"X\",\"na";
  }
  const std::string merged = scratch / "merged.json";
  EXPECT_TRUE(
      has(shell(kRinglet + "trace " + folder + " -o " + merged).output, "calls of 3 ranks"));
  std::map<int, std::vector<double>> begins, ends;
  for (const json& event : json::parse(read_file(merged))) {
    if (event["ph"] != "X") continue;
    begins[event["args"]["number"]].push_back(event["ts"]);
    ends[event["args"]["number"]].push_back(event["ts"].get<double>() + event["dur"].get<double>());
  }
  EXPECT_EQ(begins.size(), 30U);
  for (const auto& [number, times] : begins) {
    EXPECT_EQ(times.size(), 3U);
    EXPECT_LT(std::ranges::max(times), std::ranges::min(ends[number]) + 20'000) << number;
  }
}

}  // namespace
}  // namespace ringlet::test
