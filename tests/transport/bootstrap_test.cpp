#include "transport/connect/bootstrap/bootstrap.hpp"

#include <gtest/gtest.h>

#include <barrier>
#include <condition_variable>
#include <cstring>
#include <map>
#include <thread>

#include "base/wire.hpp"
#include "tests/transport/exchanges.hpp"

namespace ringlet::exchanges {
namespace {

TEST(Callbacks, AllGatherCarriesUnequalLengths) {
  constexpr int kSize = 4;
  std::barrier all_here(kSize);
  const void* offered[kSize] = {};
  on_ranks(kSize, [&](int rank) {
    const AllGather all_gather = [&](const void* mine, void* all, std::size_t bytes) {
      offered[rank] = mine;
      all_here.arrive_and_wait();
      for (int r = 0; r < kSize; ++r) {
        std::memcpy(static_cast<char*>(all) + r * bytes, offered[r], bytes);
      }
      all_here.arrive_and_wait();
    };
    expect_exchanges(bootstrap_from(rank, kSize, all_gather));
  });
}

TEST(Callbacks, StoreServesThreeOperationsARankInAnExchange) {
  constexpr int kSize = 9;
  std::mutex mutex;
  std::condition_variable changed;
  std::map<std::string, std::string> values;
  int operations = 0;
  const auto set = [&](const std::string& key, const std::string& value) {
    const std::lock_guard lock(mutex);
    ++operations;
    EXPECT_TRUE(values.emplace(key, value).second);
    changed.notify_all();
  };
  const auto get = [&](const std::string& key) {
    std::unique_lock lock(mutex);
    ++operations;
    changed.wait(lock, [&] { return values.contains(key); });
    return values[key];
  };
  const Store store = {set, get};
  on_ranks(kSize, [&](int rank) { expect_exchanges(bootstrap_from(rank, kSize, store)); });
  EXPECT_LE(operations, 3 * 3 * kSize);
}

TEST(Callbacks, BadArgumentsAreRefused) {
  const auto refusal = [](int rank, int size, const auto& callbacks) {
    return error_of([&] { bootstrap_from(rank, size, callbacks); }, ErrorCode::invalid_argument);
  };
  const AllGather idle = [](const void*, void*, std::size_t) {};
  EXPECT_TRUE(says(refusal(2, 2, idle), "rank 2"));
  EXPECT_TRUE(says(refusal(-1, 2, idle), "rank -1"));
  EXPECT_TRUE(says(refusal(0, 0, idle), "size 0"));
  EXPECT_TRUE(says(refusal(0, kMaxRanks + 1, idle), "size 65536"));
  EXPECT_TRUE(says(refusal(0, 1, AllGather{}), "empty"));
  EXPECT_TRUE(says(refusal(0, 1, Store{}), "set and a get"));
}

TEST(Callbacks, WrongAnswersAreCaught) {
  const auto failure = [](const auto& callbacks) {
    return error_of([&] { bootstrap_from(1, 2, callbacks).exchange("x"); });
  };
  const AllGather idle = [](const void*, void*, std::size_t) {};
  const AllGather noisy = [](const void*, void* all, std::size_t n) { std::memset(all, 1, 2 * n); };
  EXPECT_TRUE(says(failure(idle), "position 1"));
  EXPECT_TRUE(says(failure(noisy), "limit"));
  for (const std::string& value : {std::string(), std::string("garbage"), pack(2, 1 << 30)}) {
    const Store store = {[](auto&&...) {}, [&](auto&&) { return value; }};
    EXPECT_TRUE(says(failure(store), "list of 2 ranks"));
  }
}

TEST(Callbacks, ExceptionsPassThrough) {
  const AllGather all_gather = [](const void*, void*, std::size_t) { throw std::range_error(""); };
  const Store store = {[](auto&&...) {}, [](auto&&) -> std::string { throw std::range_error(""); }};
  EXPECT_THROW(bootstrap_from(0, 2, all_gather).exchange(""), std::range_error);
  EXPECT_THROW(bootstrap_from(0, 2, store).exchange(""), std::range_error);
}

TEST(Callbacks, RankZeroTellsTheOthersWhomTheStoreGaveUpOn) {
  std::map<std::string, std::string> values = {{"ringlet/0/1", "x"}};
  const Store store = {[&](const auto& key, const auto& value) { values[key] = value; },
                       [&](const auto& key) { return values.at(key); }};
  EXPECT_THROW(bootstrap_from(0, 3, store).exchange("x"), std::out_of_range);
  EXPECT_TRUE(says(error_of([&] { bootstrap_from(1, 3, store).exchange("x"); }), "on rank 2 "));
}

class Environment : public testing::Test {
 protected:
  static constexpr const char* kSizes[] = {"PMI_SIZE", "WORLD_SIZE", "SLURM_NTASKS",
                                           "OMPI_COMM_WORLD_SIZE"};
  void SetUp() override { clear(); }
  void TearDown() override { clear(); }
  static void clear() {
    unsetenv("PMIX_NAMESPACE");
    for (const char* name : kSizes) unsetenv(name);
  }
  static std::string failure(const Settings& settings) {
    return error_of([&] { bootstrap_from_environment(settings); });
  }
};

TEST_F(Environment, WithNoLauncherThereIsOneRank) {
  setenv("WORLD_SIZE", "1", 1);
  const Bootstrap bootstrap = bootstrap_from_environment({});
  EXPECT_EQ(bootstrap.size, 1);
  expect_exchanges(bootstrap);
}

TEST_F(Environment, AnUnreachableLauncherIsAnErrorThatSaysHowToStart) {
  for (const char* name : kSizes) {
    setenv(name, "4", 1);
    EXPECT_TRUE(says(failure({}), std::string(name) + "=4"));
    EXPECT_TRUE(says(failure({}), "mpirun"));
    clear();
  }
}

TEST_F(Environment, IncompleteOrBadVariablesAreNamed) {
  Settings settings;
  settings.rank = 2;
  EXPECT_TRUE(says(failure(settings), "missing: RINGLET_RENDEZVOUS RINGLET_SIZE"));
  settings.rendezvous = "127.0.0.1";
  EXPECT_TRUE(says(failure(settings), "missing: RINGLET_SIZE"));
  settings.size = 2;
  EXPECT_TRUE(says(failure(settings), "RINGLET_RANK=2 must be below RINGLET_SIZE=2"));
  settings.size = 3;
  for (const char* text : {"127.0.0.1", ":80", "::1:80", "[::1]", "[]:80", "localhost:0",
                           "localhost:", "localhost:65536"}) {
    settings.rendezvous = text;
    EXPECT_TRUE(says(failure(settings), "is not a host and port"));
  }
}

// It needs mpirun and three ranks.
TEST(Pmix, WaitsForARankThatWorksAndNamesOneThatFallsSilent) {
  if (!environment("PMIX_NAMESPACE")) GTEST_SKIP() << "needs a launcher";
  Settings settings;
  settings.peer_timeout = 1s;
  const Bootstrap bootstrap = bootstrap_from_environment(settings);
  bootstrap.exchange("");
  if (bootstrap.rank == 1) std::this_thread::sleep_for(2s);
  expect_exchanges(bootstrap);
  if (bootstrap.rank != 1) {
    EXPECT_TRUE(says(error_of([&] { bootstrap.exchange(""); }), "rank 1 has been silent"));
  }
  // The launcher would tell the others of a rank that left.
  std::this_thread::sleep_for(bootstrap.rank == 1 ? 16s : 3s);
}

}  // namespace
}  // namespace ringlet::exchanges
