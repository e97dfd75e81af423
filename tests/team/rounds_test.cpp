// What a team's rounds compute, and what a newcomer or a checkpoint holds.
#include <cmath>

#include "tests/team/support.hpp"

namespace ringlet::test {
namespace {

using Rounds = TeamTest;

TEST_F(Rounds, GiveTheBitsOfACommunicatorWhileNothingFails) {
  LocalOptions streaming = diloco(4), coded = diloco(2), first = scaffold(2), drawn = local_sgd(2);
  streaming.fragments = 2, streaming.overlap = 1;
  coded.codec = "int8:links=all", coded.part_bytes = 4096, coded.warmup_steps = 2;
  first.controls = LocalOptions::Controls::option_1;
  drawn.participation = 0.6;
  list(3);
  run_job({3, environment}, [&](int member) {
    Communicator world = init();
    for (const LocalOptions& method :
         {streaming, coded, scaffold(2), first, drawn, sparse_loco(2)}) {
      world.run(barrier());
      options.min_size = 3;
      Team team = join_as(member);
      EXPECT_EQ(team.rank(), member);
      Model ours(member), plain(member);
      LocalSteps on_team(team, ours.parameters(), method),
          on_world(world, plain.parameters(), method);
      for (int step = 0; step < 13; ++step) EXPECT_EQ(ours.step(on_team), plain.step(on_world));
      on_team.synchronise(), on_world.synchronise();
      EXPECT_EQ(on_team.rounds(), on_world.rounds());
      EXPECT_TRUE(ours.w == plain.w);
    }
  });
}

TEST_F(Rounds, CountMembersByTheirWeights) {
  list(2);
  start_all(2, [&](int member) {
    Team team = join_as(member);
    Model model(0, 1);
    LocalSteps sync(team, model.parameters(), local_sgd(2));
    for (int step = 0; step < 2; ++step) {
      model.w[0] += member == 0 ? 2 : 4;
      sync.step(0, member == 0 ? 300 : 100);
    }
    EXPECT_EQ(model.w[0], 0.75 * 4 + 0.25 * 8);
  });
  stop({0, 1});
}

TEST_F(Rounds, CountEachFragmentByTheStepsThatItHolds) {
  list(2);
  start_all(2, [&](int member) {
    Team team = join_as(member);
    Model model(0, 2);
    LocalSteps sync(team, model.parameters(), {.local_steps = 4, .fragments = 2});
    model.w.assign(2, member == 0 ? 4 : 8);
    sync.step(0, member == 0 ? 3 : 1);
    sync.synchronise();
    EXPECT_EQ(model.w, (std::vector<float>{5, 5}));
  });
  stop({0, 1});
}

// The stopped member returns, copies the model and asks to be admitted, all within one round.
TEST_F(Rounds, GiveTheOthersCounterToAMemberThatWasStopped) {
  list(3);
  const Latch is_back;
  start_all(3, [&](int member) {
    Team team = join_as(member);
    Model model(member);
    team.register_state("steps", std::as_writable_bytes(std::span(&model.steps, 1)));
    LocalSteps sync(team, model.parameters(), diloco(2));
    while (!board->stops) {
      sleep_for(member < 2 && is_back.is_open() ? 100ms : 2ms);
      const std::uint64_t before = sync.statistics().rounds;
      if (!model.step(sync) || sync.statistics().rounds == before) continue;
      EXPECT_EQ(model.steps, 2 * sync.rounds());
      board->record(member, sync.rounds(), team.size(), model.w);
    }
  });
  ASSERT_TRUE(train_together({0, 1, 2}));
  signal(2, SIGSTOP);
  ASSERT_TRUE(train_together({0, 1}));
  is_back.arrive();
  signal(2, SIGCONT);
  ASSERT_TRUE(train_together({0, 1, 2}));
  stop({0, 1, 2});
}

TEST_F(Rounds, WriteNoCheckpointThatLacksRegisteredStateOrIsNotFinite) {
  list(1);
  const ScratchDirectory folder;
  options.checkpoints = folder / "checkpoints";
  start(0, [&](int member) {
    Team team = join_as(member);
    team.register_state(
        "odd", [](const Team::Put&, bool) { throw Error(ErrorCode::invalid_argument, "no"); },
        [](auto, bool) {});
    Model model(member);
    LocalSteps sync(team, model.parameters(), diloco(1));
    EXPECT_TRUE(model.step(sync));
  });
  finish(0);
  start(0, [&](int member) {
    Team team = join_as(member);
    Model model(member);
    LocalSteps sync(team, model.parameters(), diloco(1));
    model.w.back() = NAN;
    EXPECT_TRUE(model.step(sync));
  });
  finish(0);
  EXPECT_TRUE(std::filesystem::is_empty(options.checkpoints));
}

TEST_F(Rounds, CloseWithoutALateMemberAndKeepScaffoldsMean) {
  list(3);
  options.round_deadline = 100ms;
  struct Controls {
    std::atomic<std::uint64_t> last_round = UINT64_MAX;
    std::array<std::array<float, 2>, 4> values;
  };
  const auto controls = make_shared_by_processes<Controls>();
  const auto program = [&](int member) {
    Team team = join_as(member);
    Model model(member);
    LocalOptions method = scaffold(2);
    method.codec = "int8:links=all";
    LocalSteps sync(team, model.parameters(), method);
    while (sync.rounds() < controls->last_round) {
      do sleep_for(2ms);
      while (board->hangs[member]);
      if (model.step(sync)) board->record(member, sync.rounds(), team.size(), model.w);
      if (sync.rounds() == board->rounds[member] && !board->stops && team.size() > 1)
        controls->values[member] = {array_named(sync, "own/control/w")[5],
                                    array_named(sync, "own/mean_control/w")[5]};
    }
    board->hangs[member] = true;
    eventually([&] { return board->stops.load(); });
  };
  start_all(4, program);
  ASSERT_TRUE(train_together({0, 1, 2, 3}));
  board->hangs[0] = true;
  ASSERT_TRUE(train_together({1, 2, 3}));
  signal(3, SIGKILL);
  ASSERT_TRUE(train_together({1, 2}));
  start(3, program);
  board->hangs[0] = false;
  ASSERT_TRUE(train_together({0, 1, 2, 3}));
  controls->last_round = board->rounds[0] + 20;
  ASSERT_TRUE(
      eventually([&] { return std::count(board->hangs.begin(), board->hangs.end(), true) == 4; }));
  float sum = 0;
  for (const auto& [own, mean] : controls->values) sum += own;
  for (const auto& [own, mean] : controls->values) EXPECT_NEAR(mean, sum / 4, 1e-3);
  stop({0, 1, 2, 3});
}

// There is no deadline, so the others would wait for a newcomer that counted too early.
TEST_F(Rounds, GoOnWhileANewcomerCompilesWhichThenHasTheOthersCounter) {
  list(2);
  start_all(2, trains());
  ASSERT_TRUE(train_together({0, 1}));
  const Latch joined, builds, has_state, compiles;
  start(2, [&](int member) {
    Team team = join_as(member);
    joined.arrive(), builds.wait();
    Model model(member);
    team.register_state("steps", std::as_writable_bytes(std::span(&model.steps, 1)));
    LocalSteps sync(team, model.parameters(), diloco(2));
    EXPECT_GT(model.steps, 0U);
    board->record(member, sync.rounds(), 0, model.w);
    has_state.arrive(), compiles.wait();
    while (sync.statistics().rounds < 3) model.step(sync);
    EXPECT_EQ(model.steps, 2 * sync.rounds());
    EXPECT_EQ(team.members(), (std::vector<std::string>{"0", "1", "2"}));
  });
  for (const auto& [reached, released] :
       {std::pair(&joined, &builds), std::pair(&has_state, &compiles)}) {
    reached->wait();
    ASSERT_TRUE(train_together({0, 1}));
    released->arrive();
  }
  finish(2);
  stop({0, 1});
}

// The newcomer's copy takes many batches, between which rounds go on.
TEST_F(Rounds, LoseNothingIfANewcomerOrADonorDiesDuringTheCopy) {
  list(3);
  const auto copied = make_shared_by_processes<std::atomic<int>>();
  const auto program = [&](int member) {
    Team team = join_as(member);
    Model model(member, 1 << 20);
    std::vector<std::uint32_t> moments(1 << 22, member < 3 ? 7 : 0);
    team.register_state("moments", std::as_writable_bytes(std::span(moments)));
    ++*copied;
    LocalSteps sync(team, model.parameters(), diloco(1));
    EXPECT_EQ(std::ranges::count(moments, 7), std::ssize(moments));
    while (!board->stops) {
      model.w[sync.rounds() * 4099 % model.w.size()] += 1;
      if (sync.step(0)) board->record(member, sync.rounds(), team.size(), model.w);
    }
  };
  start_all(3, program);
  ASSERT_TRUE(train_together({0, 1, 2}));
  for (const int victim : {3, 0}) {
    const int before = *copied;
    start(3, program);
    ASSERT_TRUE(eventually([&] { return *copied > before; }));
    sleep_for(40ms);
    signal(victim, SIGKILL);
  }
  ASSERT_TRUE(train_together({1, 2, 3}));
  stop({1, 2, 3});
}

TEST_F(Rounds, OfAnAggregatorKeepEveryMembersModelTheSame) {
  list(3);
  options.round_deadline = 100ms;
  const auto program = [&](int member) {
    Team team = join_as(member);
    Model model(member);
    team.register_state("model", std::as_writable_bytes(std::span(model.w)));
    Aggregator aggregator(team, model.gradients(), {.codec = "int8:links=all"});
    while (!board->stops) {
      do sleep_for(2ms);
      while (board->hangs[member]);
      model.compute();
      aggregator.set_weight(1 + member);
      aggregator.submit("w");
      aggregator.wait();
      model.descend();
      board->record(member, aggregator.rounds(), team.size(), model.w);
    }
  };
  start_all(3, program);
  ASSERT_TRUE(train_together({0, 1, 2}));
  signal(0, SIGKILL);
  ASSERT_TRUE(train_together({1, 2}));
  start(0, program);
  ASSERT_TRUE(train_together({0, 1, 2}));
  board->hangs[1] = true;
  ASSERT_TRUE(train_together({0, 2}));
  board->hangs[1] = false;
  ASSERT_TRUE(train_together({0, 1, 2}));
  stop({0, 1, 2});
}

// Each round's result is on the board, so the rounds that are repeated must give the same bits.
TEST_F(Rounds, GoOnFromTheNewestSoundCheckpointThatAFounderHas) {
  list(2);
  const ScratchDirectory folder;
  const auto first_rounds = make_shared_by_processes<std::array<std::uint64_t, 2>>();
  const auto program = [&](int member) {
    options.checkpoints = folder / std::to_string(member);
    Team team = join_as(member);
    Model model(member);
    team.register_state("steps", std::as_writable_bytes(std::span(&model.steps, 1)));
    LocalSteps sync(team, model.parameters(), diloco(2));
    (*first_rounds)[member] = sync.rounds();
    while (!board->stops) {
      sleep_for(2ms);
      if (model.step(sync) && team.size() == 2) board->record(member, sync.rounds(), 2, model.w);
    }
  };
  start_all(2, program);
  const auto files = [&] {
    std::set<std::filesystem::path> all(std::filesystem::directory_iterator(folder / "1"), {});
    std::erase_if(all, [](const auto& path) { return path.extension() != ".state"; });
    return all;
  };
  ASSERT_TRUE(train_together({0, 1}) && eventually([&] { return files().size() >= 2; }));
  for (const int number : {SIGSTOP, SIGKILL}) signal(0, number), signal(1, number);
  for (auto& job : jobs) job.reset();

  std::filesystem::remove_all(folder / "0");
  const std::set<std::filesystem::path> left = files();
  std::filesystem::resize_file(*left.rbegin(), 100);
  start_all(2, program);
  ASSERT_TRUE(train_together({0, 1}));
  for (const std::uint64_t round : *first_rounds)
    EXPECT_EQ(round, std::stoull(std::next(left.rbegin())->filename()));
  stop({0, 1});
}

TEST_F(Rounds, GoOnFromACheckpointOfVersionOneAndAnotherModelIsRefused) {
  list(1);
  const ScratchDirectory folder;
  options.checkpoints = folder / "checkpoints";
  std::filesystem::copy(SAMPLES, options.checkpoints);
  start(0, [&](int member) {
    Model other(member, 5), model(member, 4);
    Team refused = join_as(member);
    EXPECT_TRUE(throws({ErrorCode::mismatch, {".state", "f32 [4], not f32 [5]"}},
                       [&] { LocalSteps(refused, other.parameters(), local_sgd(1)); }));
    Team team = join_as(member);
    team.register_state("steps", std::as_writable_bytes(std::span(&model.steps, 1)));
    const LocalSteps sync(team, model.parameters(), local_sgd(1));
    EXPECT_EQ(sync.rounds(), 1U);
    EXPECT_EQ(model.steps, 42U);
    EXPECT_EQ(model.w, (std::vector<float>{1, 2, 3, 4}));
  });
  finish(0);
}

TEST_F(Rounds, GoOnFromTheNewestStateThatIsLoadedAndACommunicatorLoadsTheirs) {
  list(2);
  const ScratchDirectory folder;
  run_job({2, environment}, [&](int member) {
    Communicator world = init();
    Communicator alone = world.split(member);
    const std::string path = folder / std::to_string(member);
    Model model(member), plain(member);
    LocalSteps by_itself(alone, plain.parameters(), diloco(1));
    for (int step = 0; step < 3 + member; ++step) plain.step(by_itself);
    by_itself.save(path);
    world.run(broadcast(plain.w.data(), plain.w.data(), plain.w.size(), DataType::f32, 1));

    Team team = join_as(member);
    LocalSteps sync(team, model.parameters(), diloco(1));
    sync.load(path);
    while (sync.statistics().rounds == 0 && sync.rounds() < 4) model.step(sync);
    EXPECT_EQ(sync.rounds(), 4U);
    EXPECT_TRUE(model.w == plain.w);
    model.step(sync);
    EXPECT_TRUE(
        throws({ErrorCode::invalid_argument, {"before the first step"}}, [&] { sync.load(path); }));
    sync.save(path);
    by_itself.load(path);
    EXPECT_EQ(by_itself.rounds(), 5U);
    EXPECT_TRUE(model.w == plain.w);
  });
}

}  // namespace
}  // namespace ringlet::test
