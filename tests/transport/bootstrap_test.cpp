#include "transport/connect/bootstrap/bootstrap.hpp"

#include <gtest/gtest.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <barrier>
#include <condition_variable>
#include <cstring>
#include <future>
#include <map>
#include <thread>

#include "base/wire.hpp"
#include "transport/connect/bootstrap/socket.hpp"

namespace ringlet {
namespace {

using namespace std::chrono_literals;
using Outcome = std::future<std::string>;

/// The message of the Error that `action` throws, or nothing.
std::string error_of(const std::function<void()>& action, ErrorCode code = ErrorCode::startup) {
  try {
    action();
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), code) << error.what();
    return error.what();
  }
  return "";
}

Outcome in_thread(std::function<void()> action) {
  return std::async(std::launch::async, [action = std::move(action)] { return error_of(action); });
}

testing::AssertionResult says(const std::string& message, std::string_view part) {
  return testing::AssertionResult(message.find(part) != message.npos) << "'" << message << "'";
}

/// Binary, and empty, short or as long as allowed.
std::string payload(int rank, int round) {
  if (round == 2) return "";
  std::string bytes(round == 1 && rank == 1 ? kMaxExchangeBytes : std::size_t{7} * rank, '\0');
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(i * rank + round);
  return bytes;
}

void expect_exchanges(const Bootstrap& bootstrap) {
  for (int round = 0; round < 3; ++round) {
    const auto all = bootstrap.exchange(payload(bootstrap.rank, round));
    ASSERT_EQ(std::ssize(all), bootstrap.size);
    for (int rank = 0; rank < bootstrap.size; ++rank)
      EXPECT_TRUE(all[rank] == payload(rank, round));
  }
}

void on_ranks(int size, const std::function<void(int rank)>& action) {
  std::vector<Outcome> ranks(size);
  for (int rank = 0; rank < size; ++rank) ranks[rank] = in_thread([&, rank] { action(rank); });
  for (Outcome& rank : ranks) EXPECT_EQ(rank.get(), "");
}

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

class Rendezvous : public testing::Test {
 protected:
  // Bound but not listening: no other test is given the port, and rank 0 can still take it.
  void SetUp() override {
    const int on = 1;
    setsockopt(reserved_.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    sockaddr_in own{};
    own.sin_family = AF_INET;
    own.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    socklen_t length = sizeof own;
    ASSERT_EQ(bind(reserved_.get(), reinterpret_cast<sockaddr*>(&own), length), 0);
    getsockname(reserved_.get(), reinterpret_cast<sockaddr*>(&own), &length);
    address = {"127.0.0.1", ntohs(own.sin_port)};
  }

  Settings settings(int rank, int size, Duration timeout = 20s) const {
    Settings s;
    s.rendezvous = fmt::format("{}:{}", address.host, address.port);
    s.rank = rank;
    s.size = size;
    s.timeout = timeout;
    return s;
  }
  static Outcome start(const Settings& s) {
    return in_thread([s] { expect_exchanges(bootstrap_from_environment(s)); });
  }
  Outcome start(int rank, int size, Duration timeout = 20s) const {
    return start(settings(rank, size, timeout));
  }
  Descriptor call() const {
    const Deadline deadline(20s);
    for (; !deadline.passed(); std::this_thread::sleep_for(1ms)) {
      if (Opened opened = connect_to(address, deadline); opened.socket) {
        return std::move(opened.socket);
      }
    }
    return {};
  }
  template <class... Outcomes>
  static void expect_all_say(std::string_view part, Outcomes... outcomes) {
    for (Outcome* outcome : {&outcomes...}) EXPECT_TRUE(says(outcome->get(), part));
  }

  static constexpr std::uint64_t kMagic = 0x3174656c676e6972, kZero = 0;
  Address address;

 private:
  Descriptor reserved_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
};

TEST_F(Rendezvous, RanksMeetAgainAndAgainOnOnePort) {
  for (const int size : {1, 2, 7}) {
    on_ranks(size, [&](int rank) {
      for (int init = 0; init < 5; ++init) {
        expect_exchanges(bootstrap_from_environment(settings(rank, size)));
      }
    });
  }
}

TEST_F(Rendezvous, RanksWaitForALateRankZeroWithNoLimit) {
  Outcome early = start(1, 2, 0s);
  std::this_thread::sleep_for(100ms);
  EXPECT_EQ(start(0, 2).get(), "");
  EXPECT_EQ(early.get(), "");
}

TEST_F(Rendezvous, StrangersNeitherBlockNorBreakTheJob) {
  Outcome hub = start(0, 2);
  std::vector<Descriptor> silent(300);
  for (Descriptor& socket : silent) socket = call();
  for (const std::string& bytes : {std::string("x"), std::string(999, 'x'),
                                   pack(kMagic, kZero, -1, 2), pack(kMagic, kZero, 2, 2)}) {
    silent.push_back(call());
    send_all(silent.back(), bytes, Deadline(1s));
  }
  call();
  EXPECT_EQ(start(1, 2).get(), "");
  EXPECT_EQ(hub.get(), "");
}

TEST_F(Rendezvous, AnotherJobsRankIsToldAndKeptOut) {
  Outcome hub = start(0, 2);
  Settings other = settings(1, 2);
  other.job = "other";
  expect_all_say("RINGLET_JOB_TOKEN", start(other));
  EXPECT_EQ(start(1, 2).get(), "");
  EXPECT_EQ(hub.get(), "");
}

TEST_F(Rendezvous, ADuplicateRankFailsEverywhereEvenOnALateRank) {
  Outcome hub = start(0, 4);
  expect_all_say("RINGLET_RANK=1 of 4", start(1, 4), start(1, 4));
  expect_all_say("RINGLET_RANK=1 of 4", start(3, 4), std::move(hub));
}

TEST_F(Rendezvous, TwoRanksZeroBothFail) {
  Outcome hub = start(0, 2);
  call();
  expect_all_say("RINGLET_RANK=0", start(0, 2), std::move(hub));
}

TEST_F(Rendezvous, DifferingSizesFailEverywhere) {
  expect_all_say("rank 2 has RINGLET_SIZE=3 and rank 0 has 4", start(0, 4), start(1, 4),
                 start(2, 3), start(3, 4));
}

TEST_F(Rendezvous, ATimeoutNamesTheMissingRanksWhoeverRunsOutFirst) {
  expect_all_say("ranks 1, 3;", start(0, 4, 1s), start(2, 4));
  Outcome hub = start(0, 4);
  call();
  expect_all_say("ranks 1, 3;", std::move(hub), start(2, 4, 200ms));
  expect_all_say("could not reach rank 0", start(1, 2, 50ms));
}

TEST_F(Rendezvous, ARankThatLeavesIsNamed) {
  const auto join_and_leave = [&](int rank) {
    return in_thread([this, rank] { bootstrap_from_environment(settings(rank, 3)); });
  };
  const Outcome member = join_and_leave(2);
  expect_all_say("rank 2 left", start(0, 3), start(1, 3));
  const Outcome hub = join_and_leave(0);
  expect_all_say("rank 0 left", start(1, 3), start(2, 3));
}

TEST_F(Rendezvous, AnOverlongFrameIsRefused) {
  Outcome hub = start(0, 2);
  const Descriptor socket = call();
  send_all(socket, pack(kMagic, kZero, 1, 2, kMagic, kZero, ~kZero), Deadline(1s));
  expect_all_say("rank 1", std::move(hub));
}

TEST_F(Rendezvous, AnotherProgramOnThePortIsAnError) {
  const Descriptor listener = listen_on(address).socket;
  for (const int rank : {0, 1}) {
    Outcome outcome = start(rank, 2);
    ASSERT_TRUE(Deadline(20s).wait(listener, POLLIN));
    const Descriptor socket = accept_from(listener);
    send_all(socket, std::string(99, 'x'), Deadline(1s));
    expect_all_say(rank == 0 ? "cannot listen" : "another program", std::move(outcome));
  }
}

}  // namespace
}  // namespace ringlet
