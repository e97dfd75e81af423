// Start-up with no launcher, with a thread for each rank.
#include <netinet/in.h>
#include <sys/socket.h>

#include "base/wire.hpp"
#include "tests/transport/exchanges.hpp"
#include "transport/connect/bootstrap/connections.hpp"

namespace ringlet::exchanges {
namespace {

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
    s.peer_timeout = peer_timeout;
    s.heartbeat = peer_timeout / 4;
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
  Duration peer_timeout{};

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

TEST_F(Rendezvous, ARankThatSaysHelloAndNoMoreIsNamedEvenToALateRank) {
  peer_timeout = 500ms;
  Outcome hub = start(0, 4), early = start(1, 4);
  const Descriptor silent = call();
  send_all(silent, pack(kMagic, kZero, 2, 4), Deadline(1s));
  expect_all_say("rank 2 has been silent for 500ms", std::move(early));
  expect_all_say("rank 2 has been silent for 500ms", start(3, 4), std::move(hub));
}

TEST_F(Rendezvous, ARankThatDoesNotReadALongAnswerIsNamedAndHoldsUpNoOther) {
  peer_timeout = 1s;
  constexpr int kSize = 12;
  const std::string most(kMaxExchangeBytes, 'x');
  std::vector<Outcome> others;
  for (int rank = 0; rank < kSize; ++rank) {
    if (rank == 1) continue;
    others.push_back(in_thread([&, rank] {
      const Bootstrap bootstrap = bootstrap_from_environment(settings(rank, kSize));
      EXPECT_EQ(bootstrap.exchange(most).size(), kSize);
      bootstrap.exchange("");
    }));
  }
  std::this_thread::sleep_for(500ms);
  const Descriptor silent = call();
  send_all(silent, pack(kMagic, kZero, 1, kSize), Deadline(1s));
  const std::string empty = Packet{Packet::data}.bytes();  // Rank 0's welcome, and then our turn.
  for (std::string inbox; inbox.find(empty) == inbox.npos;)
    ASSERT_TRUE(Deadline(20s).wait(silent, POLLIN) && receive_some(silent, inbox, 4096));
  send_all(silent, empty, Deadline(1s));
  for (Outcome& other : others) expect_all_say("rank 1 has been silent", std::move(other));
}

TEST_F(Rendezvous, ARankZeroThatListensAndNoMoreIsNamed) {
  peer_timeout = 200ms;
  const Descriptor listener = listen_on(address).socket;
  expect_all_say("rank 0 has been silent for 200ms", start(1, 2));
}

TEST_F(Rendezvous, RanksThatAreLateOrBusyAreNotBlamedWhateverTheirOwnPeerTimeout) {
  peer_timeout = 500ms;
  on_ranks(3, [&](int rank) {
    const auto take_long_on = [&](int slow) {
      if (rank == slow) std::this_thread::sleep_for(2 * peer_timeout);
    };
    Settings own = settings(rank, 3);
    if (rank == 1) own.peer_timeout = own.heartbeat = {};
    take_long_on(2);
    const Bootstrap bootstrap = bootstrap_from_environment(own);
    for (const int slow : {0, 1}) {
      take_long_on(slow);
      expect_exchanges(bootstrap);
    }
  });
}

TEST_F(Rendezvous, ALongLastAnswerArrivesThoughRankZeroLeavesAtOnce) {
  peer_timeout = 2s;
  on_ranks(8, [&](int rank) {
    Settings own = settings(rank, 8);
    own.heartbeat = 5ms;
    const std::string most(kMaxExchangeBytes, 'x');
    EXPECT_TRUE(bootstrap_from_environment(own).exchange(most) == std::vector(8, most));
  });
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
}  // namespace ringlet::exchanges
