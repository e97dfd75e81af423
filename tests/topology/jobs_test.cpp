// What running jobs make of their topology, their memory settings and their own timings.
#include <ringlet/cluster.hpp>

#include <fstream>

#include "tests/support/hosts.hpp"
#include "tests/support/job.hpp"

namespace ringlet::test {
namespace {

const Environment kTwoSlicesOfFour = {{"MEGASCALE_NUM_SLICES", "2"},
                                      {"TPU_HOST_BOUNDS", "2,2,1"},
                                      {"TPU_CHIPS_PER_HOST_BOUNDS", "2,2,1"},
                                      {"TPU_WORKER_HOSTNAMES", "a,b,c,d"}};

void sit_in_a_pod(int rank) {
  set_variable("MEGASCALE_SLICE_ID", std::to_string(rank % 2));
  set_variable("TPU_WORKER_ID", std::to_string(rank / 2 % 4));
}

void expect_no_start(const std::vector<std::string>& words) {
  EXPECT_TRUE(throws({ErrorCode::startup, words}, [] { init(); }));
}

TEST(Topologies, ComeFromATpuEnvironmentAndEveryAlgorithmIsRightOnThem) {
  run_job({9, kTwoSlicesOfFour}, [](int rank) {
    sit_in_a_pod(rank);
    Communicator world = init();
    EXPECT_EQ(Cluster(world).slice_of(rank), rank % 2);
    EXPECT_EQ(world.host_of(rank), rank % 8);
    for (const Collective collective : kCollectives) {
      for (const std::string_view algorithm : algorithms(collective)) {
        ASSERT_TRUE(runs_right(world, {collective, 777, DataType::bf16, Op::sum, 5,
                                       algorithm.size() % 2 == 0, algorithm}));
      }
    }
    const Communicator odd = world.split(rank % 2);
    EXPECT_EQ(Cluster(odd).slice_of(odd.rank()), 0);
  });
}

TEST(Topologies, TellSeparateTpuResourcesApart) {
  NEEDS_TEST_HOSTS();
  for (const bool lists_hosts : {true, false}) {
    run_job({4, {{"TPU_HOST_BOUNDS", "1,2,1"}, {"TPU_TOPOLOGY_WRAP", "false,true,false"}}},
            [&](int rank) {
              use_own_hostname("worker" + std::to_string(rank));
              set_variable("TPU_WORKER_ID", std::to_string(rank / 2));
              if (lists_hosts)
                set_variable("TPU_WORKER_HOSTNAMES",
                             rank % 2 == 0 ? "worker0,worker2" : "worker1,worker3");
              const Communicator world = init();
              EXPECT_EQ(Cluster(world).slice_of(rank), rank % 2);
            });
  }
  run_job({1, {{"TPU_TOPOLOGY_WRAP", "true,maybe"}}}, [](int) {
    expect_no_start({"TPU_TOPOLOGY_WRAP", "maybe"});
  });
}

TEST(Topologies, OfAnotherSizeFailEveryRankWithBothNumbers) {
  run_job({6, kTwoSlicesOfFour}, [](int rank) {
    sit_in_a_pod(rank);
    expect_no_start({"expects 4 hosts in slice 0, but the job has 3", "RINGLET_TOPOLOGY=none"});
  });
  run_job({2, {{"RINGLET_TOPOLOGY", "4x8"}}},
          [](int) { expect_no_start({"the pod 4x8 expects 8 hosts, but the job has 1"}); });
  const ScratchDirectory scratch;
  std::ofstream(scratch / "t.json") << R"({"version": 1, "size": 4})";
  run_job({3, {{"RINGLET_TOPOLOGY", scratch / "t.json"}}},
          [](int) { expect_no_start({"t.json expects 4 ranks, but the job has 3"}); });
}

TEST(Topologies, NeedNotBeFilledByAPartOfTheJobOrWhenIgnored) {
  for (const auto& [name, value] : Environment{{"WORLD_SIZE", "8"}, {"RINGLET_TOPOLOGY", "none"}}) {
    Environment environment = kTwoSlicesOfFour;
    environment[name] = value;
    run_job({2, environment}, [](int rank) {
      sit_in_a_pod(rank);
      Communicator world = init();
      EXPECT_TRUE(runs_right(world));
    });
  }
}

TEST(Topologies, AndProfilesMustBeThereAndAlikeOnAllRanks) {
  const ScratchDirectory scratch;
  std::ofstream(scratch / "0.json") << R"({"version": 1, "slice_gbit": 1})";
  std::ofstream(scratch / "1.json") << R"({"version": 1, "slice_gbit": 2})";
  run_job({}, [&](int rank) {
    set_variable("RINGLET_TOPOLOGY", scratch / (std::to_string(rank) + ".json"));
    expect_no_start({"RINGLET_TOPOLOGY must be the same on all ranks"});
  });
  run_job({}, [&](int rank) {
    if (rank == 1) set_variable("RINGLET_PROFILE", scratch / "absent.json");
    expect_no_start({"rank 1", "absent.json: No such file"});
  });
}

TEST(Topologies, GiveAllRanksTheChoiceThatTheyPredict) {
  run_job({4}, [](int) {
    Communicator world = init();
    const Cluster cluster(world);
    for (std::size_t count = 1; count < 1U << 30; count *= 9) {
      const Call call = allreduce(nullptr, nullptr, count, DataType::f32);
      EXPECT_EQ(world.algorithm_for(call), cluster.estimate(call)[0].algorithm);
    }
  });
}

TEST(Tuning, SwitchesAllRanksTogetherWhateverTheyHaveUnderWay) {
  run_job({5, over_ucx({{"RINGLET_TUNE", "on"}, {"RINGLET_LOG", "info"}})}, [](int rank) {
    std::atomic<int> verdicts = 0;
    set_log_sink([&](LogLevel, std::string_view line) {
      verdicts += line.find("goes on with") != line.npos ? 1 : 0;
    });
    Communicator world = init();
    Trial prepared(world, {.count = 3000});
    Persistent persistent = world.prepare(prepared.call());
    for (std::uint64_t turn = 0; turn < 12; ++turn) {
      Trial first(world, {.count = 2048 + turn, .seed = turn});
      Trial second(world, {.collective = Collective::broadcast,
                           .count = 5000,
                           .root = static_cast<int>(turn % 5),
                           .seed = turn});
      // Some ranks plan the next call before the tuner has chosen an algorithm, and others after.
      Request request = world.start(first.call());
      if (rank % 2 == 0) request.wait();
      Trial third(world, {.count = 4000, .in_place = true, .seed = turn});
      world.run(std::array{third.call(), second.call()});
      persistent.run();
      ASSERT_TRUE(first.is_right() && second.is_right() && third.is_right() && prepared.is_right());
    }
    EXPECT_GE(verdicts, rank == 0 ? 1 : 0);
    const auto names = algorithms(Collective::allreduce);
    const auto mine =
        std::ranges::find(names, world.algorithm_for(prepared.call())) - names.begin();
    auto highest = mine;
    world.run(allreduce(&highest, &highest, 1, DataType::i64, Op::max));
    EXPECT_EQ(mine, highest);
    set_log_sink({});
  });
}

using MemoryPresets = LinkTest;
OVER_BOTH_LINKS(MemoryPresets);

TEST_P(MemoryPresets, StaticNeverGrowsAndTheOthersCanBeTrimmed) {
  for (const auto& [preset, least] : {std::pair{"static:reserve=24M", 24 << 20},
                                      {"pooled:reserve=2M", 2 << 20},
                                      {"dynamic", 0}}) {
    run_job(ranks(4, {{"RINGLET_MEMORY", preset}}), [least = least](int) {
      Communicator world = init();
      EXPECT_TRUE(works(world));
      EXPECT_TRUE(runs_right(world, {.count = 1'000'000, .algorithm = "doubling"}));
      world.run(barrier());
      // A link may keep one buffer for its next message.
      EXPECT_NEAR(trim_memory(), least + (1 << 20), 1 << 20);
    });
  }
}

TEST(MemoryCap, FailsTheCallOnAllRanksByName) {
  run_job({3, {{"RINGLET_MEMORY", "dynamic:cap=1M"}}}, [](int) {
    Communicator world = init();
    std::vector<std::uint16_t> x(400'000);  // A sparse codec widens all of it at once.
    Call call = allreduce(x.data(), x.data(), x.size(), DataType::bf16);
    call.codec = "topk:ratio=0.5,links=all";
    EXPECT_TRUE(throws({ErrorCode::system, {"allreduce #1", "cap of 1 MiB (RINGLET_MEMORY)"}},
                       [&] { world.run(call); }));
  });
}

}  // namespace
}  // namespace ringlet::test
