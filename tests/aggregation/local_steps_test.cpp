#include <cfenv>

#include "tests/aggregation/support.hpp"

namespace ringlet::test {
namespace {

using Controls = LocalOptions::Controls;

/// x after each of 100 rounds, for the losses x²/2 and 2(x-1)².
Doubles two_parabolas(Communicator& world, const LocalOptions& options) {
  Doubles x(1), g(1), history;
  LocalSteps sync(world, Tensors{tensor("x", x)}, options);
  while (sync.rounds() < 100) {
    g[0] = world.rank() == 0 ? x[0] : 4 * (x[0] - 1);
    sync.correct(Tensors{tensor("x", g)});
    x[0] -= 0.05 * g[0];
    if (sync.step(0.05)) history.push_back(x[0]);
  }
  return {history[0], history[1], history[99]};
}

TEST(LocalSteps, GivesTheKnownAnswers) {
  on_ranks(2, [](Communicator& world) {
    EXPECT_TRUE(near(two_parabolas(world, local_sgd(10)),
                     {0.4463129088, 0.6038861631, 0.6898782674}, 1e-9));
    EXPECT_TRUE(near(two_parabolas(world, scaffold(10)), {0.4463129088, 0.6833774407, 0.8}, 1e-9));
  });
}

/// The papers' methods on one number, for all three ranks in one place.
struct Textbook {
  static double gradient(int rank, double y) { return (rank + 1) * (y - rank * rank); }
  static double rate(int round, int step) { return round == 3 ? 0 : 0.1 / (1 + round + step); }

  void run(int round, const std::array<int, 3>& steps) {
    double drift = 0, change = 0, participants = 0;
    for (int rank = 0; rank < 3; ++rank) {
      if (steps[rank] == 0) continue;
      double y = x, rates = 0;
      for (int step = 0; step < steps[rank]; ++step) {
        y -= rate(round, step) * (gradient(rank, y) - own[rank] + c);
        rates += rate(round, step);
      }
      double next = own[rank];
      if (options.controls == Controls::option_1) next = gradient(rank, x);
      if (options.controls == Controls::option_2 && rates > 0) next += (x - y) / rates - c;
      change += next - std::exchange(own[rank], next);
      drift += x - y;
      ++participants;
    }
    if (participants == 0) return;
    m = options.outer_momentum * m + drift / participants;
    x -= options.outer_lr * (drift / participants + options.outer_momentum * m);
    c += change / 3;
  }

  LocalOptions options;
  double x = 5, m = 0, c = 0;
  std::array<double, 3> own = {};
};

TEST(LocalSteps, FollowsThePapersWithUnequalStepsSchedulesAndAbsentRanks) {
  on_ranks(3, [](Communicator& world) {
    const int rank = world.rank();
    const std::vector<std::array<int, 3>> rounds = {{4, 4, 4}, {2, 4, 3}, {4, 0, 4}, {4, 4, 4},
                                                    {0, 0, 0}, {0, 1, 4}, {0, 0, 2}, {4, 4, 4}};
    for (LocalOptions options :
         {local_sgd(4), diloco(4), scaffold(4),
          LocalOptions{.local_steps = 4, .outer_lr = 1.5, .controls = Controls::option_1},
          LocalOptions{.local_steps = 4, .outer_momentum = 0.5, .controls = Controls::option_2}}) {
      options.part_bytes = 16;
      Textbook textbook{options};
      Doubles y(5, rank == 0 ? 5 : -1), g(5);
      LocalSteps sync(world, Tensors{tensor("y", y)}, options);
      for (int round = 0; round < std::ssize(rounds); ++round) {
        for (int step = 0; step < rounds[round][rank]; ++step) {
          for (int i = 0; i < 5; ++i) g[i] = Textbook::gradient(rank, y[i]);
          sync.correct(Tensors{tensor("y", g)});
          for (int i = 0; i < 5; ++i) y[i] -= Textbook::rate(round, step) * g[i];
          EXPECT_EQ(sync.step(Textbook::rate(round, step)), step == 3);
        }
        if (rounds[round][rank] < 4) sync.synchronise();
        textbook.run(round, rounds[round]);
        ASSERT_TRUE(near(y, Doubles(5, textbook.x), 1e-9)) << "round " << round;
      }
    }
  });
}

TEST(LocalSteps, OptionOneTakesTheCallersGradient) {
  on_ranks(2, [](Communicator& world) {
    Floats y(3), full(3, static_cast<float>(2 * world.rank()));
    LocalSteps sync(world, Tensors{tensor("y", y)}, {.controls = Controls::option_1});
    sync.set_control(Tensors{tensor("y", full)});
    train_step(sync, y, world.rank(), 0);
    EXPECT_EQ(array_named(sync, "own/control/y"), full);
    EXPECT_EQ(array_named(sync, "own/mean_control/y"), Floats(3, 1));
  });
}

TEST(LocalSteps, OptionOneTakesTheFirstGradientAfterASkippedStep) {
  on_ranks(2, [](Communicator& world) {
    Floats y(3);
    LocalSteps sync(world, Tensors{tensor("y", y)},
                    {.local_steps = 3, .controls = Controls::option_1});
    sync.step(0);
    for (const float value : {5.0F, 7.0F}) {
      Floats g(3, value);
      sync.correct(Tensors{tensor("y", g)});
      sync.step(0.1);
    }
    EXPECT_EQ(array_named(sync, "own/control/y"), Floats(3, 5));
  });
}

TEST(LocalSteps, ScaffoldFindsTheOptimumWithHalfOfTheRanksDrawn) {
  on_ranks(4, [](Communicator& world) {
    Floats y(7), drawn(120);
    LocalOptions options = scaffold(5);
    options.participation = 0.5;
    LocalSteps sync(world, Tensors{tensor("y", y)}, options);
    for (int step = 0; step < 600; ++step) {
      drawn[sync.rounds()] = sync.takes_part() ? 1 : 0;
      if (!sync.takes_part()) y[0] = NAN;
      train_step(sync, y, world.rank(), 0);
    }
    EXPECT_EQ(summed(world, drawn), Floats(120, 2));
    EXPECT_NEAR(std::ranges::count(drawn, 1), 60, 20);
    EXPECT_TRUE(near(y, optimum(7, 4), 1e-4));
    EXPECT_TRUE(controls_are_centred(world, sync));
  });
}

TEST(LocalSteps, OneStepEqualsGradientAveragingAndKeepsAFrozenTensor) {
  on_ranks(3, [](Communicator& world) {
    Floats y(100), frozen(9), g(100), averaged(100);
    fill(frozen, noise, 0, 0);
    const Floats before = frozen;
    LocalSteps sync(world, Tensors{tensor("y", y), tensor("frozen", frozen)}, local_sgd(1));
    for (int step = 0; step < 10; ++step) {
      fill(g, noise, world.rank(), step);
      const Floats mean = summed(world, g, Op::average);
      for (std::size_t i = 0; i < y.size(); ++i) {
        y[i] -= 0.1F * g[i];
        averaged[i] -= 0.1F * mean[i];
      }
      sync.step(0.1);
    }
    EXPECT_TRUE(near(y, averaged, 1e-6));
    EXPECT_EQ(frozen, before);
  });
}

TEST(LocalSteps, WarmsUpWithPlainAveragesAndStopsAtItsLimit) {
  on_ranks(2, [](Communicator& world) {
    Floats y(4);
    LocalOptions options = diloco(3);
    options.warmup_steps = 2;
    options.max_rounds = 4;
    LocalSteps sync(world, Tensors{tensor("y", y)}, options);
    std::string changes;
    while (!sync.finished()) {
      y[0] += static_cast<float>(2 * world.rank());
      changes += sync.step(0) ? 'x' : '.';
      if (changes.size() == 2) {
        EXPECT_EQ(y[0], 2);
      }
    }
    EXPECT_EQ(changes, "xx..x..x");
    EXPECT_TRUE(throws({ErrorCode::invalid_argument, {"4 rounds"}}, [&] { sync.step(0); }));
    EXPECT_EQ(sync.statistics().gradients, 8);
  });
}

TEST(LocalSteps, StreamsFragmentsInTurnWhileTrainingGoesOn) {
  const Latch went_on;
  on_ranks(2, [&](Communicator& world) {
    const int rank = world.rank();
    Doubles y(6);
    LocalOptions options = diloco(6);
    options.fragments = 3;
    options.overlap = 1;
    options.blend = 0.25;
    options.part_bytes = 8;
    LocalSteps sync(world, Tensors{tensor("y", y)}, options);
    if (rank == 1) went_on.wait();

    // Fragment f is launched after the steps 2f + 2, 2f + 8 and so on, and lands a step later.
    std::array<Doubles, 2> expected = {y, y};
    Doubles x(6), m(6);
    for (int step = 1; step <= 20; ++step) {
      if (step == 3 && rank == 0) went_on.arrive();
      for (int i = 0; i < 6; ++i) {
        y[i] += noise(rank, step, i);
        for (const int r : {0, 1}) expected[r][i] += noise(r, step, i);
        const int since_launch = step - (i / 2 * 2 + 2);
        if (since_launch % 6 == 0) {
          const double delta = x[i] - (expected[0][i] + expected[1][i]) / 2;
          m[i] = 0.9 * m[i] + delta;
          x[i] -= 0.7 * (delta + 0.9 * m[i]);
        } else if (since_launch % 6 == 1) {
          for (Doubles& other : expected) other[i] = 0.75 * other[i] + 0.25 * x[i];
        }
      }
      EXPECT_EQ(sync.step(0), step > 1 && step % 2 == 1);
      EXPECT_EQ(sync.state(), step % 2 == 0 ? State::aggregating : State::collecting);
      ASSERT_TRUE(near(y, expected[rank], 1e-9)) << "step " << step;
    }
    sync.synchronise();
    EXPECT_EQ(sync.state(), State::idle);
    EXPECT_TRUE(same_everywhere(world, Floats(y.begin(), y.end())));
  });
}

TEST(LocalSteps, WorksOnColumnsAndKeepsWhat16BitsCannotHold) {
  on_ranks(2, [](Communicator& world) {
    Floats matrix = {7, 0, 7, 0, 7, 0};
    std::vector<std::uint16_t> y = {0x4380};  // The bf16 256. The next is 258.
    LocalSteps sync(world,
                    Tensors{{"column", &matrix[1], DataType::f32, {3}, {8}},
                            {"y", y.data(), DataType::bf16, {1}}},
                    {.outer_lr = 0.5});
    for (int step = 0; step < 4; ++step) {
      if (world.rank() == 0) ++y[0];
      matrix[3] += static_cast<float>(4 * world.rank());
      sync.step(0);
    }
    EXPECT_EQ(y[0], 0x4381);  // Four steps of 0.5.
    EXPECT_EQ(matrix, (Floats{7, 0, 7, 4, 7, 0}));
  });
}

TEST(LocalSteps, RanksThatRoundDifferentlyKeepOneModel) {
  on_ranks(2, [](Communicator& world) {
    if (world.rank() == 1) std::fesetround(FE_UPWARD);
    Floats y(100);
    LocalSteps sync(world, Tensors{tensor("y", y)}, diloco(2));
    for (int step = 0; step < 10; ++step) train_step(sync, y, world.rank(), step);
    EXPECT_TRUE(same_everywhere(world, y));
    EXPECT_EQ(std::fegetround(), world.rank() == 1 ? FE_UPWARD : FE_TONEAREST);
  });
}

TEST(LocalSteps, JoinsSlicesThatAggregateAtEveryStep) {
  on_ranks(4, [](Communicator& world) {
    Communicator slice = world.split(world.rank() / 2);
    Communicator across = world.split(world.rank() % 2);
    Floats y(20), g(20), expected(20);
    Aggregator within(slice, Tensors{tensor("y", g)});
    LocalSteps between(across, Tensors{tensor("y", y)}, local_sgd(3));
    for (int step = 0; step < 6; ++step) {
      fill(g, whole, world.rank(), step);
      within.submit("y");
      within.wait();
      for (std::size_t i = 0; i < y.size(); ++i) {
        y[i] -= g[i];
        expected[i] -= total(20, 4, step)[i] / 4;
      }
      const bool synchronised = between.step(1);
      EXPECT_EQ(y == expected, synchronised);
      EXPECT_TRUE(same_everywhere(slice, y));
    }
    EXPECT_EQ(y, expected);
  });
}

TEST(LocalSteps, RefusesOptionsThatCannotBeOrDiffer) {
  on_ranks(2, [](Communicator& world) {
    Floats y(2), wrong(3);
    const auto make = [&](const LocalOptions& options) {
      return LocalSteps(world, Tensors{tensor("y", y)}, options);
    };
    for (const auto& bad : std::map<std::string, LocalOptions>{
             {"local_steps", {.local_steps = 0}},
             {"outer_lr", {.outer_lr = NAN}},
             {"momentum", {.outer_momentum = 1}},
             {"participation", {.participation = 0}},
             {"fewer elements", {.local_steps = 9, .fragments = 3}},
             {"overlap must", {.local_steps = 4, .fragments = 2, .overlap = 3}},
             {"control variates", {.controls = Controls::option_2, .overlap = 1}},
             {"int9", {.codec = "int9"}}})
      EXPECT_TRUE(throws({ErrorCode::invalid_argument, {bad.first}}, [&] { make(bad.second); }));
    EXPECT_TRUE(throws({ErrorCode::mismatch, {"on rank 1"}},
                       [&] { make(world.rank() == 0 ? local_sgd(2) : scaffold(2)); }));
    LocalSteps sync = make(scaffold(2));
    EXPECT_TRUE(throws({ErrorCode::invalid_argument}, [&] { sync.step(-1); }));
    EXPECT_TRUE(throws({ErrorCode::invalid_argument, {"\"y\"", "[3]"}},
                       [&] { sync.correct(Tensors{tensor("y", wrong)}); }));
  });
}

}  // namespace
}  // namespace ringlet::test
