// The ways to join a job, and the settings that are read then.
#include <csignal>
#include <fstream>

#include "tests/support/hosts.hpp"
#include "tests/support/job.hpp"

namespace ringlet::test {
namespace {

/// As if no launcher had started this process.
void forget_rendezvous() {
  for (const char* name : {"RINGLET_RENDEZVOUS", "RINGLET_RANK", "RINGLET_SIZE"}) unsetenv(name);
}

Store store_in(const ScratchDirectory& directory) {
  const auto file_of = [&](const std::string& key) {
    return directory / std::to_string(std::hash<std::string>{}(key));
  };
  return {.set =
              [=](const std::string& key, const std::string& value) {
                const auto draft = file_of(key).concat(".draft");
                std::ofstream(draft) << value;
                std::filesystem::rename(draft, file_of(key));
              },
          .get =
              [=](const std::string& key) {
                EXPECT_TRUE(eventually([&] { return std::filesystem::exists(file_of(key)); }));
                std::ostringstream value;
                value << std::ifstream(file_of(key)).rdbuf();
                return value.str();
              }};
}

AllGather all_gather_by(const Store& store, int rank, int size) {
  return [=, round = 0](const void* mine, void* all, std::size_t bytes) mutable {
    const std::string prefix = std::to_string(round++) + "/";
    store.set(prefix + std::to_string(rank), {static_cast<const char*>(mine), bytes});
    for (int r = 0; r < size; ++r) {
      store.get(prefix + std::to_string(r)).copy(static_cast<char*>(all) + r * bytes, bytes);
    }
  };
}

class Joining : public LinkTest {
 protected:
  static constexpr int kSize = 3;

  static void expect_member(Communicator world, int rank) {
    EXPECT_EQ(world.rank(), rank);
    EXPECT_EQ(world.size(), kSize);
    EXPECT_EQ(world.host_of(rank), GetParam() == Link::shm ? 0 : rank);
    EXPECT_TRUE(runs_right(world));
    world.close();
  }

  ScratchDirectory directory;
};
OVER_BOTH_LINKS(Joining);

TEST_P(Joining, ByRendezvousWaitsForALateRankZero) {
  run_job(ranks(kSize), [](int rank) {
    if (rank == 0) sleep_for(200ms);
    expect_member(init(), rank);
  });
}

TEST_P(Joining, ByStore) {
  run_job(ranks(kSize), [&](int rank) {
    forget_rendezvous();
    expect_member(init(rank, kSize, store_in(directory)), rank);
  });
}

TEST_P(Joining, ByAllGatherAgainAfterAClose) {
  run_job(ranks(kSize), [&](int rank) {
    forget_rendezvous();
    const AllGather gather_all = all_gather_by(store_in(directory), rank, kSize);
    expect_member(init(rank, kSize, gather_all), rank);
    expect_member(init(rank, kSize, gather_all), rank);
  });
}

TEST(Startup, WithNoLauncherGivesOneRank) {
  run_job({1}, [](int) {
    forget_rendezvous();
    Communicator world = init();
    EXPECT_EQ(world.size(), 1);
    EXPECT_TRUE(works(world));
  });
}

TEST(Startup, UnderALauncherOutOfReachSaysHowToStart) {
  for (const std::string name : {"PMI_SIZE", "WORLD_SIZE", "SLURM_NTASKS"}) {
    run_job({1, {{name, "4"}}}, [&](int) {
      forget_rendezvous();
      EXPECT_TRUE(throws({ErrorCode::startup, {name, "RINGLET_RENDEZVOUS"}}, [] { init(); }));
    });
  }
}

TEST(Startup, FailsEverywhereWhenOneRankHasAnotherSetting) {
  const Environment odd = {{"RINGLET_ALGORITHM", "ring"},
                           {"RINGLET_TILE", "2k"},
                           {"UCX_TCP_TX_SEG_SIZE", "12k"},
                           {"UCX_TCP_RX_SEG_SIZE", "1000k"}};
  for (const auto& setting : odd) {
    const std::string& name = setting.first;
    SCOPED_TRACE(name);
    run_job({3, name.starts_with("UCX") ? over_ucx() : Environment{}}, [&](int rank) {
      if (rank == 1) set_variable(name, setting.second);
      EXPECT_TRUE(throws({ErrorCode::startup, {name}}, [] { init(); }));
    });
  }
}

const Environment kOneSecond = {{"RINGLET_PEER_TIMEOUT", "1s"}};

/// Ranks 0 and 1 meet and `interrupt` runs. Only then does rank 2 arrive.
void interrupt_the_meeting(const JobShape& shape, const Program& program,
                           const std::function<void(Job&, const Latch& go_on)>& interrupt) {
  const Latch started(2), go_on;
  Job job(shape, [&](int rank) {
    rank == 2 ? go_on.wait() : started.arrive();
    program(rank);
  });
  started.wait();
  sleep_for(1s);
  interrupt(job, go_on);
}

Expected silence_of(int rank) {
  return {ErrorCode::startup, {"rank " + std::to_string(rank) + " has been silent for 1s"}};
}

TEST(Startup, NamesARankThatIsStoppedAfterItsHello) {
  for (const int victim : {0, 1}) {
    const auto program = [&](int) { EXPECT_TRUE(throws(silence_of(victim), [] { init(); })); };
    interrupt_the_meeting({3, kOneSecond}, program, [&](Job& job, const Latch& go_on) {
      job.signal(victim, SIGSTOP);
      go_on.arrive();
      job.finish({victim});
    });
  }
}

TEST(Startup, NamesARankThatIsCutOffAfterItsHello) {
  NEEDS_TEST_HOSTS();
  const auto program = [](int rank) {
    EXPECT_TRUE(throws(silence_of(rank == 1 ? 0 : 1), [] { init(); }));
  };
  interrupt_the_meeting({3, kOneSecond, {0, 1, 0}}, program, [](Job& job, const Latch& go_on) {
    const Change cut("testnet cut host1", "testnet mend host1");
    go_on.arrive();
    job.finish();
  });
}

TEST(Startup, GoesOnAfterTheWholeJobWasSuspended) {
  const auto program = [](int) {
    Communicator world = init();
    EXPECT_TRUE(works(world));
  };
  interrupt_the_meeting({3, kOneSecond}, program, [](Job& job, const Latch& go_on) {
    for (const int rank : {0, 1}) job.signal(rank, SIGSTOP);
    sleep_for(2s);
    for (const int rank : {0, 1}) job.signal(rank, SIGCONT);
    go_on.arrive();
    job.finish();
  });
}

TEST(Startup, TakesOneSettingInTwoSpellings) {
  run_job({2}, [](int rank) {
    set_variable("RINGLET_TILE", rank == 0 ? "2k" : "2048");
    Communicator world = init();
    EXPECT_TRUE(runs_right(world));
  });
}

TEST(Startup, NamesTheVariableWithABadValue) {
  const Environment bad = {{"RINGLET_ALGORITHM", "gossip"},
                           {"RINGLET_LOG", "loud"},
                           {"RINGLET_PEER_TIMEOUT", "-1"},
                           {"RINGLET_RANK", "7"},
                           {"RINGLET_SHM", "maybe"},
                           {"RINGLET_SIZE", "0"},
                           {"RINGLET_TILE", "100"},
                           {"RINGLET_TIMEOUT", "soon"},
                           {"RINGLET_RENDEZVOUS", "127.0.0.1:port"}};
  for (const auto& setting : bad) {
    SCOPED_TRACE(setting.first);
    run_job({1, {setting}}, [&](int) {
      EXPECT_TRUE(throws({ErrorCode::startup, {setting.first}}, [] { init(); }));
    });
  }
}

TEST(Startup, NamesAnInterfaceThatDoesNotExist) {
  run_job({2, over_ucx({{"RINGLET_INTERFACE", "nosuch0"}})}, [](int) {
    EXPECT_TRUE(throws({ErrorCode::startup, {"RINGLET_INTERFACE", "nosuch0"}}, [] { init(); }));
  });
}

TEST(Startup, WarnsOfAMisspeltVariableWithTheNearestName) {
  run_job({1, {{"RINGLET_TIMOUT", "5s"}}}, [](int) {
    std::string warnings;
    set_log_sink([&](LogLevel level, std::string_view line) {
      if (level == LogLevel::warning) warnings += line;
    });
    init().close();
    set_log_sink({});
    EXPECT_NE(warnings.find("RINGLET_TIMOUT"), warnings.npos) << warnings;
    EXPECT_NE(warnings.find("RINGLET_TIMEOUT"), warnings.npos) << warnings;
  });
}

TEST(Startup, AppliesTheAlgorithmSetting) {
  run_job({3, {{"RINGLET_ALGORITHM", "allreduce=ring"}}}, [](int) {
    Communicator world = init();
    EXPECT_EQ(world.algorithm_for(allreduce(nullptr, nullptr, 1, DataType::f32)), "ring");
    EXPECT_TRUE(runs_right(world));
  });
}

}  // namespace
}  // namespace ringlet::test
