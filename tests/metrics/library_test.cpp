// What the library records of its own calls: metrics, dumps and traces.
#include <unistd.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "tests/metrics/scrape.hpp"

namespace ringlet::test {
namespace {

using nlohmann::json;

void sum_floats(Communicator& world, std::size_t count, std::string_view algorithm = {}) {
  std::vector<float> x(count, 1);
  Call call = allreduce(x.data(), x.data(), count, DataType::f32);
  call.algorithm = algorithm;
  world.run(call);
}

void pass_bytes(Communicator& world, std::size_t bytes) {
  std::vector<char> x(bytes + 10);
  world.run(world.rank() == 0 ? send(x.data(), bytes, DataType::byte, 1, 7)
                              : receive(x.data(), x.size(), DataType::byte, kAnySource, kAnyTag));
}

/// The files in a folder, in the order of their names, and so of their ranks.
std::vector<json> documents_in(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> paths(std::filesystem::directory_iterator(folder), {});
  std::ranges::sort(paths);
  std::vector<json> documents(paths.size());
  std::ranges::transform(paths, documents.begin(),
                         [](const auto& path) { return json::parse(read_file(path)); });
  return documents;
}

using Recording = MetricsTest;

TEST_F(Recording, CountsCallsAndBytesByCollectiveAlgorithmAndTransport) {
  for (const std::string link : {"shm", "ucx"}) {
    JobShape shape = workers(2, "over " + link);
    if (link == "ucx") shape.environment = over_ucx(shape.environment);
    run_job(shape, [](int) {
      Communicator world = init();
      std::int32_t mine = 0, both[2];
      for (int i = 0; i < 600; ++i) {
        sum_floats(world, 2);
        world.run(all_gather(&mine, both, 1, DataType::i32));
      }
      sum_floats(world, 100'000, "ring");
      world.start(broadcast(both, both, 2, DataType::i32, 0)).wait();
      for (const std::size_t bytes : {5, 300'000}) pass_bytes(world, bytes);
      const std::size_t one_way = 8 + 300'005, each_way = 600 * 12 + 400'000;
      EXPECT_EQ(world.traffic().sent, each_way + (world.rank() == 0 ? one_way : 0));
      EXPECT_EQ(world.traffic().received, each_way + (world.rank() == 1 ? one_way : 0));
    });
    const auto counts = [&](const std::string& collective, const std::string& algorithm = "") {
      std::vector<double> values;
      for (const std::string name : {"calls", "logical_sent_bytes", "logical_received_bytes",
                                     "wire_sent_bytes", "wire_received_bytes"}) {
        values.push_back(
            total("ringlet_" + name + "_total", {"over " + link, "collective=\"" + collective + '"',
                                                 algorithm, "transport=\"" + link + '"'})
                .value_or(0));
      }
      return values;
    };
    using Counts = std::vector<double>;
    EXPECT_EQ(counts("allreduce", "algorithm=\"ring\""), (Counts{2, 8e5, 8e5, 8e5, 8e5}));
    EXPECT_EQ(counts("allreduce"), (Counts{1202, 809'600, 809'600, 809'600, 809'600}));
    EXPECT_EQ(counts("all_gather"), (Counts{1200, 4800, 9600, 4800, 4800}));
    EXPECT_EQ(counts("broadcast"), (Counts{2, 8, 16, 8, 8}));
    EXPECT_EQ(counts("send"), (Counts{2, 300'005, 0, 300'005, 0}));
    EXPECT_EQ(counts("receive"), (Counts{2, 0, 300'005, 0, 300'005}));
  }
  EXPECT_TRUE(promtool_accepts_the_metrics());
}

TEST_F(Recording, SplitsWireBytesByLinkAndCountsLoans) {
  JobShape shape = workers(3);
  shape.hosts = {0, 0, 1};
  run_job(shape, [](int) {
    Communicator world = init();
    constexpr std::size_t kBlock = 100'000;
    char* blocks = static_cast<char*>(allocate(6 * kBlock));
    std::fill_n(blocks, 6 * kBlock, 0);
    world.run(all_to_all(blocks, blocks + 3 * kBlock, kBlock, DataType::byte));
    deallocate(blocks);
  });
  EXPECT_EQ(total("ringlet_calls_total", {"mixed"}), 2);  // The third rank has its own host.
  for (const char* name : {"ringlet_wire_sent_bytes_total", "ringlet_wire_received_bytes_total"}) {
    EXPECT_EQ(total(name, {"\"shm\""}), 200'000);
    EXPECT_EQ(total(name, {"\"ucx\""}), 200'000);
  }
}

TEST_F(Recording, CountsMessagesThatEndInAnyOrderButNotThoseWithdrawn) {
  run_job(workers(2), [](int rank) {
    Communicator world = init();
    char bytes[5][4] = {};
    std::vector<Request> receives(rank == 0 ? 5 : 0);
    for (int tag = 0; Request & request : receives) {
      request = world.start(receive(bytes[tag], 4, DataType::byte, 1, tag));
      ++tag;
    }
    world.run(barrier());
    for (const int tag : {1, 4, 0, 3}) {
      rank == 0 ? receives[tag].wait() : world.run(send(bytes, tag, DataType::byte, 0, tag));
    }
    receives.clear();
    world.run(std::array{send(bytes[0], 3, DataType::byte, rank),
                         receive(bytes[1], 3, DataType::byte, rank)});
    EXPECT_TRUE(eventually([] { return total("ringlet_calls_total", {"receive"}) == 6; }));
    EXPECT_TRUE(eventually([] { return !total("ringlet_rank_current_call_seconds"); }));
  });
  EXPECT_EQ(total("ringlet_calls_total", {"receive", "\"shm\""}), 4);
  EXPECT_EQ(total("ringlet_logical_received_bytes_total", {"transport=\"none\""}), 6);
  EXPECT_EQ(total("ringlet_wire_received_bytes_total", {"receive"}), 8);
}

TEST_F(Recording, LeavesOutALaterCommunicatorThatHasMetricsOff) {
  run_job(workers(2), [](int) {
    Communicator recorded = init();
    set_variable("RINGLET_METRICS", "off");
    Communicator unrecorded = init();
    sum_floats(recorded, 1);
    sum_floats(unrecorded, 2);
  });
  EXPECT_EQ(total("ringlet_logical_sent_bytes_total"), 8);
}

TEST_F(Recording, ShowsAWaitWhileItLastsAndCountsItsTime) {
  const Latch seen;
  const auto began = Clock::now();
  Job job(workers(2), [&](int rank) {
    Communicator world = init({.name = "a \"name\""});
    for (int i = 0; i < 5; ++i) world.run(barrier());
    if (rank == 1) seen.wait();
    world.run(barrier());
  });
  EXPECT_TRUE(eventually([] {
    return total("ringlet_rank_current_call_seconds",
                 {R"(collective="barrier",communicator="a \"name\"",rank="0")"}) > 0.3;
  }));
  EXPECT_EQ(total("ringlet_rank_waits_for", {R"(peer="1",rank="0")"}), 1);
  EXPECT_GT(total("ringlet_rank_call_seconds_total", {"rank=\"0\""}), 0);
  seen.arrive();
  job.finish();
  const double elapsed = std::chrono::duration<double>(Clock::now() - began).count();
  for (const char* name : {"ringlet_call_seconds_total", "ringlet_rank_call_seconds_total"}) {
    EXPECT_GT(total(name), 0.3);
    EXPECT_LT(total(name), 2 * elapsed);
  }
  EXPECT_EQ(total("ringlet_rank_waits_for"), std::nullopt);
}

TEST_F(Recording, GivesEachJobAnIdThatItsRanksAndTheirEarlierSeriesShare) {
  const Latch joined(4), read;
  const auto program = [&](int) {
    const metrics::Counter early("early_total", "Counted before init.");
    early.add();
    Communicator world = init();
    early.add();
    joined.arrive_and_wait();
    EXPECT_EQ(total("early_total", {metrics::job()}), 4);
    read.wait();
    world.run(barrier());
  };
  Job first({2}, program), second({2}, program);
  joined.wait();
  EXPECT_EQ(stores().size(), 2U);
  read.arrive();
  first.finish();
  second.finish();
  EXPECT_TRUE(stores().empty());
}

TEST_F(Recording, OffLeavesOnlyTheProgramsOwnSeries) {
  run_job({2, {{"RINGLET_METRICS", "off"}}}, [](int) {
    Communicator world = init();
    sum_floats(world, 2);
    metrics::Counter("ringlet_rounds_total", "One of the library's.").add();
    sleep_for(60ms);
    EXPECT_EQ(world.traffic().sent, 8U);
    EXPECT_TRUE(stores().empty());
    world.run(barrier());
    metrics::Counter("steps_total", "Steps.").add();
    world.run(barrier());
    EXPECT_EQ(total("steps_total"), 2);
    EXPECT_EQ(total("ringlet_calls_total"), std::nullopt);
  });
}

TEST_F(Recording, FindsRoomForSixteenRanksInAContainersShm) {
  run_job(workers(16), [](int) {
    Communicator world = init();
    sum_floats(world, 100'000);
  });
  EXPECT_EQ(total("ringlet_calls_total"), 16);
  EXPECT_EQ(total("ringlet_metrics_dropped_updates_total"), 0);
}

TEST(Dump, AfterATimeoutHasEachRanksRecentCalls) {
  const ScratchDirectory scratch;
  const std::filesystem::path folder = scratch / "new/dumps";
  const Latch timed_out(2);
  run_job({3, {{"RINGLET_DUMP", folder}, {"RINGLET_METRICS", "off"}}}, [&](int rank) {
    Communicator world = init({.name = "w\"\n\xff"});
    for (int i = 0; i < 200; ++i) sum_floats(world, 2);
    if (rank < 2) pass_bytes(world, 5);
    Communicator hasty = init({.name = "hasty", .timeout = 300ms});
    if (rank == 2) timed_out.wait();
    EXPECT_TRUE(throws({ErrorCode::timeout}, [&] { sum_floats(hasty, 3); }));
    timed_out.arrive();
  });
  const std::vector<json> dumps = documents_in(folder);
  ASSERT_EQ(dumps.size(), 3U);
  for (const json& dump : dumps) {
    EXPECT_TRUE(has(dump.at("error"), "rank 2"));
    const json& world = dump.at("communicators").at(0);
    EXPECT_EQ(world.at("name"), "w\"\n\xef\xbf\xbd");
    EXPECT_EQ(world.at("collectives").size(), 128U);
  }
  json first = dumps[0],
       sample = json::parse(read_file(RINGLET_SOURCE "/tests/metrics/dump-v1.json"));
  for (json* dump : {&first, &sample}) {
    dump->erase("error");
    dump->erase("report");
    json& all = dump->at("communicators");
    all[0]["collectives"] = json::array({all[0]["collectives"].back()});
    for (json& communicator : all) communicator.erase("id");
    EXPECT_GT(all.at(1).at("under_way").at(0).at("seconds"), 0);
    all[1]["under_way"][0].erase("seconds");
  }
  EXPECT_EQ(first, sample);
}

TEST(Trace, HasEveryCallOfEachRankAndOutlivesAKill) {
  const ScratchDirectory scratch;
  const std::filesystem::path folder = scratch / "traces";
  const Latch done(2);
  Job job({2, {{"RINGLET_TRACE", folder}}}, [&](int rank) {
    Communicator world = init({.name = "w\""});
    for (int i = 0; i < 300; ++i) sum_floats(world, 2);
    sum_floats(world, 100'000, "ring");
    pass_bytes(world, 5);
    done.arrive_and_wait();
    if (rank == 1) sleep_for(1h);
  });
  ASSERT_TRUE(eventually(
      [&] { return bool(has(shell("cat " + folder.string() + "/*rank1.json").output, "\"e\"")); }));
  done.wait();
  job.signal(1, SIGKILL);
  job.finish({1});
  ASSERT_EQ(shell("echo ] >>$(ls " + folder.string() + "/*rank1.json)").status, 0);

  const std::vector<json> traces = documents_in(folder);
  ASSERT_EQ(traces.size(), 2U);
  for (const json& events : traces) {
    ASSERT_EQ(events.size(), 2 + 301 + 2U);
    EXPECT_EQ(events[1]["args"]["name"], "w\"");
    for (int call = 2; call <= 301; ++call) {
      const json &before = events[call], &event = events[call + 1];
      EXPECT_EQ(event["args"]["number"], call);
      EXPECT_GE(event["ts"].get<double>(),
                before["ts"].get<double>() + before["dur"].get<double>());
    }
  }
  // The sample is rank 0's, without the short calls.
  json events = traces[0],
       sample = json::parse(read_file(RINGLET_SOURCE "/tests/metrics/trace-v1.json"));
  events.erase(events.begin() + 2, events.begin() + 302);
  events[1]["args"].erase("id");
  for (json* trace : {&events, &sample}) {
    for (json& event : *trace) event.erase("ts"), event.erase("dur");
  }
  EXPECT_EQ(events, sample);
}

TEST(Trace, OrADumpThatCannotBeWrittenIsOnlyAWarning) {
  run_job({2, {{"RINGLET_TRACE", "/dev/null/a"}, {"RINGLET_DUMP", "/dev/null/b"}}}, [](int rank) {
    static std::string warnings;
    set_log_sink([](LogLevel, std::string_view line) { warnings += line; });
    Communicator world = init();
    EXPECT_TRUE(runs_right(world));
    EXPECT_TRUE(throws({ErrorCode::mismatch}, [&] { sum_floats(world, 1 + rank); }));
    set_log_sink({});
    EXPECT_TRUE(has(warnings, "RINGLET_TRACE: /dev/null/a/trace-"));
    EXPECT_TRUE(has(warnings, "RINGLET_DUMP: cannot write /dev/null/b/dump-"));
  });
}

}  // namespace
}  // namespace ringlet::test
