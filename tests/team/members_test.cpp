// Who is in a team: founding, losses, returns and refusals.
#include <fstream>

#include "tests/support/hosts.hpp"
#include "tests/team/support.hpp"

namespace ringlet::test {
namespace {

using Members = TeamTest;

TEST_F(Members, AreEachKilledAndStoppedInTurnAndOneIsAdded) {
  list(3);
  start_all(3, trains());
  for (int victim = 0; victim < 3; ++victim) {
    const std::vector others = {(victim + 1) % 3, (victim + 2) % 3};
    for (const int fault : {SIGKILL, SIGSTOP}) {
      ASSERT_TRUE(train_together({0, 1, 2}));
      signal(victim, fault);
      ASSERT_TRUE(train_together(others));
      fault == SIGKILL ? start(victim, trains()) : signal(victim, SIGCONT);
    }
  }
  start(3, trains());
  ASSERT_TRUE(train_together({0, 1, 2, 3}));
  stop({0, 1, 2, 3});
}

TEST_F(Members, ThatAreCutOffComeBackInTheSameProcess) {
  NEEDS_TEST_HOSTS();
  const std::string port = std::to_string(free_port());
  options.addresses = "host0:" + port + ",host1:" + port + ",host2:" + port;
  const ScratchDirectory folder;
  std::ofstream(folder / "key") << "a key that is long enough for a test";
  environment.insert({{"RINGLET_KEY_FILE", folder / "key"}, {"RINGLET_PORT", port}});
  start_all(3, [&](int member) {
    enter_host(member);
    Team team = join(options);
    EXPECT_EQ(team.name(), "host" + std::to_string(member) + ":" + port);
    train(member, team, scaffold(2));
  });
  for (int victim = 0; victim < 3; ++victim) {
    ASSERT_TRUE(train_together({0, 1, 2}));
    const std::string host = "host" + std::to_string(victim);
    const Change cut("testnet cut " + host, "testnet mend " + host);
    ASSERT_TRUE(train_together({(victim + 1) % 3, (victim + 2) % 3}));
  }
  ASSERT_TRUE(train_together({0, 1, 2}));
  stop({0, 1, 2});
}

TEST_F(Members, AreAMajorityOfTheAddressesAndTheLeastSizeBeforeTheyFoundAJob) {
  environment["RINGLET_TIMEOUT"] = "1500ms";
  for (const auto& [listed, least, reason] :
       {std::tuple(4, 1, "3 of the 4 listed addresses, and it has 2"),
        std::tuple(3, 3, "3 members that train, and it has 2")}) {
    list(listed);
    options.min_size = least;
    const Latch failed(2);
    start_all(2, [&, reason = reason](int member) {
      // Member 0 must time out first: a member that has given up is not counted in the error.
      if (member == 1) set_variable("RINGLET_TIMEOUT", "2s");
      EXPECT_TRUE(throws({ErrorCode::timeout, {member == 0 ? reason : "founding"}},
                         [&] { join_as(member); }));
    });
    stop({0, 1});
  }
}

TEST_F(Members, ThatAreListedAndAllNewJoinThoseThatAreLeftThoughNoneIsListed) {
  list(2);
  start_all(2, trains());
  ASSERT_TRUE(train_together({0, 1}));
  start(2, trains());
  ASSERT_TRUE(train_together({0, 1, 2}));
  for (const int member : {0, 1}) signal(member, SIGKILL);
  ASSERT_TRUE(train_together({2}));
  const std::uint64_t reached = board->rounds[2];
  start_all(2, trains());
  ASSERT_TRUE(train_together({0, 1, 2}));
  EXPECT_GT(board->rounds[0], reached);
  stop({0, 1, 2});
}

TEST_F(Members, WithoutAQuorumWaitAndSayWhyAndGoOnWhenItIsBack) {
  list(3);
  const Latch warned;
  start_all(3, [&](int member) {
    set_log_sink([&](LogLevel, std::string_view line) {
      if (line.starts_with("2 waits: it has no quorum, with 1 of the 3")) warned.arrive();
    });
    trains()(member);
  });
  ASSERT_TRUE(train_together({0, 1, 2}));
  for (const int member : {0, 1}) signal(member, SIGSTOP);
  warned.wait();
  for (const int member : {0, 1}) signal(member, SIGCONT);
  ASSERT_TRUE(train_together({0, 1, 2}));
  stop({0, 1, 2});
}

TEST_F(Members, WithoutAQuorumFoundTheJobAnewFromTheirStateOnceAnotherIsReplaced) {
  NEEDS_TEST_HOSTS();
  for (const char* quorum : {"living", "all"}) {
    const std::string port = std::to_string(free_port());
    options.addresses.clear();
    for (const char* host : {"host0:", ",host1:", ",host2:"}) options.addresses += host + port;
    environment["RINGLET_QUORUM"] = quorum;
    const auto program = [&](int member) { enter_host(member), trains()(member); };
    start_all(3, program);
    ASSERT_TRUE(train_together({0, 1, 2}));
    const Change cut("testnet cut host2", "testnet mend host2");
    {
      const Change also("testnet cut host1", "testnet mend host1");
      jobs[1].reset(), jobs[2].reset();
      sleep_for(1500ms);
    }
    const std::uint64_t reached = board->rounds[0];
    // The lost members may have finished a round that the survivor never saw, so forget its result.
    for (auto& result : std::span(board->results).subspan(reached + 1)) result = 0;
    start(1, program);
    ASSERT_TRUE(train_together({0, 1}));
    EXPECT_GT(board->rounds[1], reached);
    jobs[0].reset(), jobs[1].reset();
    for (auto& result : board->results) result = 0;
  }
}

TEST_F(Members, WithoutAQuorumFailAtTheDeadline) {
  list(2);
  environment["RINGLET_TIMEOUT"] = "2s";
  start(0, trains());
  start(1, [&](int member) {
    EXPECT_TRUE(
        throws({ErrorCode::timeout, {"no quorum", "RINGLET_TIMEOUT"}}, [&] { trains()(member); }));
  });
  ASSERT_TRUE(train_together({0, 1}));
  signal(0, SIGSTOP);
  finish(1);
}

TEST_F(Members, OfTwoOutliveEitherWithAWitnessWhichLeavesTheirOptionsInForce) {
  list(3);
  options.min_size = 2;
  options.round_deadline = 200ms;
  start(2, [&](int) {
    execl(RINGLET_COMMAND, "ringlet", "witness", "--addresses", options.addresses.c_str(), nullptr);
  });
  start(0, trains());
  sleep_for(1500ms);  // Longer than founders wait.
  EXPECT_EQ(board->rounds[0], 0U);
  start(1, trains());
  for (const int victim : {0, 1}) {
    ASSERT_TRUE(train_together({0, 1}));
    signal(victim, SIGSTOP);
    ASSERT_TRUE(train_together({1 - victim}));
    signal(victim, SIGCONT);
  }
  ASSERT_TRUE(train_together({0, 1}));
  board->hangs[0] = true;  // By now the witness has been there longest, and is the chair.
  ASSERT_TRUE(train_together({1}));
  board->hangs[0] = false;
  signal(2, SIGTERM);
  finish(2);
  ASSERT_TRUE(train_together({0, 1}));
  stop({0, 1});
}

// Under this quorum no death counts, and the member that leaves stays alive. So the other can go on
// only because it is told of the departure.
TEST_F(Members, ThatLeaveHandOverAtOnceAndTheCallbackTells) {
  list(2);
  environment = {{"RINGLET_PEER_TIMEOUT", "1h"}, {"RINGLET_QUORUM", "all"}};
  const Latch notice, told;
  options.on_change = [&](const TeamChange& change) {
    if (change.left == std::vector<std::string>{"0"} &&
        change.members == std::vector<std::string>{"1"})
      told.arrive();
  };
  start(1, trains());
  start(0, [&](int member) {
    Team team = join_as(member);
    const std::jthread handler([&] { notice.wait(), team.leave(); });
    EXPECT_TRUE(
        throws({ErrorCode::aborted, {"has left"}}, [&] { train(member, team, diloco(2)); }));
    eventually([&] { return board->stops.load(); });
  });
  ASSERT_TRUE(train_together({0, 1}));
  notice.arrive();
  told.wait();
  ASSERT_TRUE(train_together({1}));
  stop({0, 1});
}

TEST_F(Members, ThatDifferAreRefusedByNameAndHarmNobody) {
  list(2);
  start_all(2, trains());
  ASSERT_TRUE(train_together({0, 1}));
  const auto is_refused = [&](const Expected& expected, const Program& program) {
    start(2, [&](int member) { EXPECT_TRUE(throws(expected, [&] { program(member); })); });
    finish(2);
  };
  is_refused({ErrorCode::mismatch, {"outer_lr is 0.7 on", "but 1 on 2"}}, trains(local_sgd(2)));
  is_refused({ErrorCode::mismatch, {"\"w\" is f32 [3000]", "f32 [7]"}}, [&](int member) {
    Team team = join_as(member);
    LocalSteps(team, Model(member, 7).parameters(), diloco(2));
  });
  is_refused({ErrorCode::mismatch, {"data is missing", "other"}}, [&](int member) {
    Team team = join_as(member);
    team.require("data", "other");
    train(member, team, diloco(2));
  });
  is_refused({ErrorCode::startup, {"RINGLET_JOB_TOKEN"}},
             [&](int member) { set_variable("RINGLET_JOB_TOKEN", "other"), join_as(member); });
  is_refused({ErrorCode::startup, {"RINGLET_TOPOLOGY must be the same"}},
             [&](int member) { set_variable("RINGLET_TOPOLOGY", "2x2"), join_as(member); });
  const ScratchDirectory folder;
  std::ofstream(folder / "key") << "a key that is long enough for a test";
  is_refused({ErrorCode::startup, {"RINGLET_KEY_FILE"}}, [&](int member) {
    set_variable("RINGLET_KEY_FILE", folder / "key"), join_as(member);
  });
  ASSERT_TRUE(train_together({0, 1}));
  stop({0, 1});
}

TEST_F(Members, ThatAreSlicesComeAndGoAsOne) {
  list(2);
  const auto process = [&](int member, int index) {
    Communicator slice = init();
    options.slice = &slice;
    Team team = join_as(member);
    Model model(member);
    LocalSteps sync(team, model.parameters(), diloco(2));
    while (slice.agree(!board->stops)) {
      sleep_for(2ms);
      model.compute(), model.descend();
      // Its processes are copies of each other, and must stay so whatever their weights.
      if (sync.step(0, 1 + 3 * member * index))
        board->record(member, sync.rounds(), team.size(), model.w);
    }
  };
  Job first({2, environment}, [&](int index) { process(0, index); });
  Job victim({2, environment}, [&](int index) {
    EXPECT_TRUE(throws({ErrorCode::peer_lost, {"the slice 1 has lost a process"}},
                       [&] { process(1, index); }));
  });
  ASSERT_TRUE(train_together({0, 1}));
  victim.signal(1, SIGKILL);
  victim.finish({1});
  ASSERT_TRUE(train_together({0}));
  board->sizes[1] = 0;
  Job again({2, environment}, [&](int index) { process(1, index); });
  ASSERT_TRUE(train_together({0, 1}));
  board->stops = true;
  first.finish();
  again.finish();
}

TEST_F(Members, GetAClearErrorForBadOptions) {
  list(1);
  start(0, [&](int member) {
    const auto is_refused = [](const Expected& expected, const TeamOptions& bad) {
      return throws(expected, [&] { join(bad); });
    };
    EXPECT_TRUE(is_refused({ErrorCode::startup, {"'host0' is not a host and port"}},
                           {.addresses = "host0"}));
    EXPECT_TRUE(is_refused({ErrorCode::startup, {"listed twice"}},
                           {.addresses = "localhost:1, localhost:1"}));
    EXPECT_TRUE(is_refused({ErrorCode::invalid_argument, {"min_size"}}, {.min_size = 0}));
    EXPECT_TRUE(is_refused({ErrorCode::invalid_argument, {"checkpoints in /dev/null/x"}},
                           {.addresses = options.addresses, .checkpoints = "/dev/null/x"}));
    Team team = join_as(member);
    EXPECT_TRUE(is_refused({ErrorCode::invalid_argument, {"in a team already"}}, options));
    Model model(member);
    EXPECT_TRUE(throws({ErrorCode::invalid_argument, {"synchronous or bulk"}}, [&] {
      Aggregator(team, model.gradients(), {.mode = AggregatorOptions::Mode::adaptive});
    }));
    LocalSteps sync(team, model.parameters(), diloco(1));
    EXPECT_TRUE(throws({ErrorCode::invalid_argument, {"one synchroniser"}},
                       [&] { LocalSteps(team, model.parameters(), diloco(1)); }));
    EXPECT_TRUE(throws({ErrorCode::invalid_argument, {"weight"}}, [&] { sync.step(0.1, -1); }));
    EXPECT_TRUE(model.step(sync));
    team.leave();
    EXPECT_EQ(join_as(member).size(), 1);
  });
  finish(0);
}

}  // namespace
}  // namespace ringlet::test
