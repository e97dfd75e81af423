// Codecs with state, and SparseLoCo, on a team.
#include "tests/team/support.hpp"

namespace ringlet::test {
namespace {

using CompressedRounds = TeamTest;

TEST_F(CompressedRounds, OfSparseLoCoAndPowerSgdOutliveAMemberAndTakeItBack) {
  const Program power = [&](int member) {
    Team team = join_as(member);
    Model model(member);
    team.register_state("model", std::as_writable_bytes(std::span(model.w)));
    const Tensor matrix{"w", model.g.data(), DataType::f32, {50, 60}};
    Aggregator aggregator(team, {&matrix, 1}, {.codec = "powersgd:links=all"});
    while (!board->stops) {
      sleep_for(2ms);
      model.compute();
      aggregator.submit("w");
      aggregator.wait();
      model.descend();
      board->record(member, aggregator.rounds(), team.size(), model.w);
    }
  };
  for (const Program& program : {trains(sparse_loco(2)), power}) {
    list(3);
    board->stops = false;
    std::ranges::fill(board->results, 0);
    start_all(3, program);
    ASSERT_TRUE(train_together({0, 1, 2}));
    signal(0, SIGKILL);
    ASSERT_TRUE(train_together({1, 2}));
    start(0, program);
    ASSERT_TRUE(train_together({0, 1, 2}));
    stop({0, 1, 2});
  }
}

TEST_F(CompressedRounds, GoOnWithACodecsStateFromAFile) {
  list(2);
  const ScratchDirectory folder;
  run_job({2, environment}, [&](int member) {
    Communicator world = init();
    std::array<Model, 2> models = {Model(member), Model(member)};
    for (const bool resumes : {false, true}) {
      world.run(barrier());
      Team team = join_as(member);
      Model& model = models[resumes];
      const Tensor matrix{"w", model.g.data(), DataType::f32, {50, 60}};
      Aggregator aggregator(team, {&matrix, 1}, {.codec = "powersgd:links=all", .feedback = false});
      if (resumes) aggregator.load(folder / std::to_string(member));
      for (model.steps = resumes ? 2 : 0; model.steps < 3; ++model.steps) {
        if (model.steps == 2 && !resumes) aggregator.save(folder / std::to_string(member));
        model.compute();
        aggregator.submit("w");
        aggregator.wait();
      }
    }
    EXPECT_TRUE(models[0].g == models[1].g);
  });
}

TEST_F(CompressedRounds, RefuseALossyCodecUnderInvariantSums) {
  list(1);
  environment.insert({"RINGLET_SUMS", "invariant"});
  start(0, [&](int member) {
    Team team = join_as(member);
    Model model(member);
    for (const LocalOptions& method : {LocalOptions{.codec = "int8"}, sparse_loco(1)})
      EXPECT_TRUE(throws({ErrorCode::invalid_argument, {"invariant"}},
                         [&] { LocalSteps(team, model.parameters(), method); }));
  });
  finish(0);
}

}  // namespace
}  // namespace ringlet::test
