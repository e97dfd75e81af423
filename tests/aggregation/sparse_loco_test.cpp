#include "tests/aggregation/support.hpp"

namespace ringlet::test {
namespace {

TEST(SparseLoCo, SendsTheLargestOfEachSquareAndDecaysTheRest) {
  on_ranks(2, [](Communicator& world) {
    constexpr std::size_t kWidth = 128;
    Floats y(64 * kWidth);
    LocalOptions options = sparse_loco(1);
    options.keep = 1;
    options.error_decay = 0.5;
    LocalSteps sync(world, Tensors{{"y", y.data(), DataType::f32, {64, kWidth}}}, options);
    // The left square has two changes, in rows that are far apart, and the right one has one.
    const std::size_t first = world.rank(), second = 63 * kWidth, right = 64;
    y[first] += 8, y[second] += 4, y[right] -= 1;
    sync.step(0);
    Floats wanted(y.size());
    wanted[0] = wanted[1] = 4, wanted[right] = -1;
    EXPECT_EQ(y, wanted);
    sync.step(0);
    wanted[second] = 2;
    EXPECT_EQ(y, wanted);
    EXPECT_EQ(array_named(sync, "own/residual/y"), Floats(y.size()));
  });
}

TEST(SparseLoCo, LosesNothingWithoutDecayWhateverTheShapesAndParts) {
  on_ranks(3, [](Communicator& world) {
    for (const std::vector<std::size_t>& shape :
         {std::vector<std::size_t>{1}, {7}, {4097}, {150, 70}, {65, 2, 64}, {300, 3}}) {
      Tensor form{"y", nullptr, DataType::f32, shape};
      Floats y(form.count()), moved = y;
      form.data = y.data();
      LocalOptions options = sparse_loco(1);
      options.error_decay = 1;
      options.part_bytes = 20'004;
      options.warmup_steps = 1;
      LocalSteps sync(world, Tensors{form}, options);
      for (int step = 0; step < 4; ++step) {
        for (std::size_t i = 0; i < y.size(); ++i)
          y[i] += noise(world.rank(), step, i), moved[i] += noise(world.rank(), step, i);
        sync.step(0);
      }
      const Floats residual = array_named(sync, "own/residual/y");
      for (std::size_t i = 0; i < y.size(); ++i) moved[i] += residual[i];
      EXPECT_TRUE(near(y, summed(world, moved, Op::average), 1e-5)) << y.size();
      EXPECT_TRUE(same_everywhere(world, y));
    }
  });
}

TEST(SparseLoCo, SendsUnderAHundredAndNinetiethOfDiLoCosBytesBetweenTwoRanks) {
  on_ranks(2, [](Communicator& world) {
    const auto bytes_of = [&](const LocalOptions& options) {
      Floats y(1 << 20);
      LocalSteps sync(world, Tensors{tensor("y", y)}, options);
      const std::uint64_t before = sync.statistics().bytes_sent;
      train_step(sync, y, world.rank(), 0);
      return sync.statistics().bytes_sent - before;
    };
    EXPECT_LT(190 * bytes_of(sparse_loco(1)), bytes_of(diloco(1)));
  });
}

TEST(SparseLoCo, LeavesTheResidualOfARankThatSitsOutAndShowsANan) {
  on_ranks(2, [](Communicator& world) {
    Floats y(500);
    LocalSteps sync(world, Tensors{tensor("y", y)}, sparse_loco(1));
    train_step(sync, y, world.rank(), 0);
    const Floats residual = array_named(sync, "own/residual/y");
    world.rank() == 0 ? sync.synchronise() : void(train_step(sync, y, 1, 1));
    EXPECT_EQ(array_named(sync, "own/residual/y") == residual, world.rank() == 0);
    if (world.rank() == 1) y[9] = INFINITY;
    sync.step(0);
    EXPECT_TRUE(std::isnan(y[9]));
  });
}

TEST(SparseLoCo, IsRefusedUnderInvariantSums) {
  run_job({1, {{"RINGLET_SUMS", "invariant"}}}, [](int) {
    Communicator world = init();
    Doubles y(4);
    EXPECT_TRUE(throws({ErrorCode::invalid_argument, {"invariant"}},
                       [&] { LocalSteps(world, Tensors{tensor("y", y)}, sparse_loco(1)); }));
  });
}

TEST(SparseLoCo, RefusesACodecAndBadOptions) {
  on_ranks(1, [](Communicator& world) {
    Floats y(4);
    for (const LocalOptions& options :
         {LocalOptions{.codec = "int8", .keep = 64}, LocalOptions{.keep = 2000},
          LocalOptions{.outer_momentum = 0.9, .keep = 64},
          LocalOptions{.keep = 1, .error_decay = NAN}})
      EXPECT_TRUE(throws({ErrorCode::invalid_argument},
                         [&] { LocalSteps(world, Tensors{tensor("y", y)}, options); }));
  });
}

}  // namespace
}  // namespace ringlet::test
