// Start-up with no launcher, with a thread for each rank.
#include "base/wire.hpp"
#include "tests/transport/exchanges.hpp"
#include "transport/connect/bootstrap/connections.hpp"
#include "transport/connect/bootstrap/venue.hpp"

namespace ringlet::exchanges {
namespace {

class Rendezvous : public testing::Test {
 protected:
  // Bound but not listening: no other test is given the port, and rank 0 can still take it.
  void SetUp() override {
    const sockaddr_storage raw = SocketAddress::loopback().raw();
    ASSERT_EQ(bind(reserved_.get(), reinterpret_cast<const sockaddr*>(&raw), sizeof raw), 0);
    address = reserved_.own_address();
  }

  Settings settings(int rank, int size, Duration timeout = 20s) const {
    Settings s;
    s.rendezvous = address.text();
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
  std::unique_ptr<Connection> call(const std::string& bytes = "") const {
    for (Patience patience(20s); patience.wait_for("rank 0", "");) {
      if (auto connection = reach(settings(1, 2), patience.deadline).connection) {
        connection->write(bytes);
        return connection;
      }
    }
    throw std::runtime_error("rank 0 does not listen");
  }
  template <class... Outcomes>
  static void expect_all_say(std::string_view part, Outcomes... outcomes) {
    for (Outcome* outcome : {&outcomes...}) EXPECT_TRUE(says(outcome->get(), part));
  }

  static constexpr std::uint64_t kMagic = 0x3174656c676e6972, kZero = 0;
  SocketAddress address;
  Duration peer_timeout{};

 private:
  Socket reserved_ = Socket::open(SocketAddress::loopback());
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
  std::vector<std::unique_ptr<Connection>> silent(300);
  for (auto& connection : silent) connection = call();
  for (const std::string& bytes : {std::string("x"), std::string(999, 'x'),
                                   pack(kMagic, kZero, -1, 2), pack(kMagic, kZero, 2, 2)}) {
    silent.push_back(call(bytes));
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
  const auto silent = call(pack(kMagic, kZero, 2, 4));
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
  const auto silent = call(pack(kMagic, kZero, 1, kSize));
  const std::string empty = Packet{Packet::data}.bytes();  // Rank 0's welcome, and then our turn.
  for (std::string inbox; inbox.find(empty) == inbox.npos;)
    ASSERT_TRUE(Deadline(20s).wait(silent->socket(), POLLIN) &&
                silent->fill(inbox, inbox.size() + 1));
  silent->write(empty);
  for (Outcome& other : others) expect_all_say("rank 1 has been silent", std::move(other));
}

TEST_F(Rendezvous, ARankZeroThatListensAndNoMoreIsNamed) {
  peer_timeout = 200ms;
  const Socket listener = Socket::listen(address);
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
  const auto socket = call(pack(kMagic, kZero, 1, 2, kMagic, kZero, ~kZero));
  expect_all_say("rank 1", std::move(hub));
}

TEST_F(Rendezvous, AnotherProgramOnThePortIsAnError) {
  const Socket listener = Socket::listen(address);
  for (const int rank : {0, 1}) {
    Outcome outcome = start(rank, 2);
    ASSERT_TRUE(Deadline(20s).wait(listener, POLLIN));
    Connection other(listener.accept(), nullptr);
    other.write(std::string(99, 'x'));
    expect_all_say(rank == 0 ? "cannot listen" : "another program", std::move(outcome));
  }
}

}  // namespace
}  // namespace ringlet::exchanges
