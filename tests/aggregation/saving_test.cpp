#include <sys/resource.h>

#include <csignal>
#include <fstream>

#include "tests/aggregation/support.hpp"

namespace ringlet::test {
namespace {

constexpr const char* kChancy = "int4:rounding=stochastic,links=all";

std::string contents(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

/// Runs one job that saves on the way, and another from its files. Both save at their ends.
void expect_same_end(int size,
                     const std::function<void(Communicator&, const std::string& middle,
                                              bool resumes, const std::string& end)>& run) {
  const ScratchDirectory folder;
  for (const bool resumes : {false, true}) {
    on_ranks(size, [&](Communicator& world) {
      const std::string own = folder / std::to_string(world.rank());
      run(world, own, resumes, own + (resumes ? "resumed" : "unbroken"));
      if (resumes) {
        EXPECT_FALSE(contents(own + "resumed").empty());
        EXPECT_TRUE(contents(own + "resumed") == contents(own + "unbroken"));
      }
    });
  }
}

TEST(Saving, LocalStepsGoOnBitForBitFromMidRound) {
  LocalOptions streaming = diloco(8);
  streaming.fragments = 2;
  streaming.overlap = 3;
  LocalOptions sparse = sparse_loco(8);
  sparse.fragments = 2;
  sparse.overlap = 3;
  LocalOptions drawn = scaffold(4);
  drawn.participation = 0.7;
  for (LocalOptions options :
       {streaming, sparse, drawn,
        LocalOptions{.local_steps = 5, .controls = LocalOptions::Controls::option_1}}) {
    if (options.keep == 0) options.codec = kChancy;
    options.part_bytes = 400;
    expect_same_end(3, [&](Communicator& world, auto& middle, bool resumes, auto& end) {
      Floats y(301, resumes ? 9 : 0);
      options.seed = resumes ? 0 : 5;
      LocalSteps sync(world, Tensors{tensor("y", y)}, options);
      if (resumes) sync.load(middle);
      for (int step = resumes ? 13 : 0; step < 40; ++step) {
        if (step == 13 && !resumes) sync.save(middle);
        train_step(sync, y, world.rank(), step);
      }
      sync.save(end);
    });
  }
}

TEST(Saving, ItselfChangesNothingWhileAFragmentTravels) {
  const ScratchDirectory folder;
  on_ranks(2, [&](Communicator& world) {
    std::array<Floats, 2> y = {Floats(40), Floats(40)};
    for (const bool saves : {false, true}) {
      LocalSteps sync(world, Tensors{tensor("y", y[saves])},
                      {.local_steps = 6, .outer_momentum = 0.5, .fragments = 2, .overlap = 2});
      for (int step = 0; step < 20; ++step) {
        train_step(sync, y[saves], world.rank(), step);
        if (saves && world.rank() == 0) sync.save(folder / "state");
      }
    }
    EXPECT_EQ(y[0], y[1]);
  });
}

TEST(Saving, AnAggregatorGoesOnBitForBitWithRoundsHeldBack) {
  expect_same_end(2, [](Communicator& world, auto& middle, bool resumes, auto& end) {
    Floats a(200), b(77);
    Aggregator aggregator(world, Tensors{tensor("a", a), tensor("b", b)},
                          {.mode = Mode::asynchronous, .staleness = 2, .codec = kChancy});
    if (resumes) aggregator.load(middle);
    Floats applied(77);
    for (int step = resumes ? 4 : 0; step < 8; ++step) {
      if (step == 1) aggregator.rebuild();
      if (step == 4 && !resumes) aggregator.save(middle);
      fill(a, noise, world.rank(), step);
      fill(b, noise, world.rank(), -step);
      aggregator.submit("b");
      aggregator.submit("a");
      aggregator.wait();
      for (std::size_t i = 0; step >= 4 && i < b.size(); ++i) applied[i] += b[i];
    }
    aggregator.save(end);
    std::ofstream(end, std::ios::app) << std::hexfloat << applied[0] << applied[76];
  });
}

TEST(Saving, AtAnotherSizeKeepsTheModelAndTheInvariantButNoResiduals) {
  const ScratchDirectory folder;
  LocalOptions options = scaffold(2);
  options.codec = kChancy;
  on_ranks(3, [&](Communicator& world) {
    Floats y(30);
    options.local_steps += world.rank();  // With unequal steps, the drift travels too.
    LocalSteps sync(world, Tensors{tensor("y", y)}, options);
    while (sync.rounds() < 3) train_step(sync, y, world.rank(), 0);
    EXPECT_NE(array_named(sync, "own/residual/y"), Floats(30));
    sync.save(folder / std::to_string(world.rank()));
  });
  for (const int size : {2, 4}) {
    on_ranks(size, [&](Communicator& world) {
      Floats y(30);
      LocalSteps sync(world, Tensors{tensor("y", y)}, options);
      sync.load(world.rank() < 3 ? folder / std::to_string(world.rank()) : "");
      EXPECT_EQ(sync.rounds(), 3);
      EXPECT_NE(y, Floats(30));
      EXPECT_TRUE(same_everywhere(world, y));
      EXPECT_TRUE(controls_are_centred(world, sync));
      EXPECT_EQ(array_named(sync, "own/residual/y"), Floats(30));
    });
  }
}

TEST(Saving, ABadFileOnOneRankIsRefusedOnAllAndChangesNothing) {
  const ScratchDirectory folder;
  on_ranks(2, [&](Communicator& world) {
    Floats y(5), longer(6);
    const std::string good = folder / std::to_string(world.rank()), bad = good + "bad";
    LocalSteps(world, Tensors{tensor("y", longer)}, scaffold(2)).save(good + "longer");
    LocalSteps(world, Tensors{tensor("y", y)}, diloco(2)).save(good + "diloco");
    LocalSteps sync(world, Tensors{tensor("y", y)}, scaffold(2));
    sync.save(good);
    for (int step = 0; step < 3; ++step) train_step(sync, y, world.rank(), step);
    sync.save(good + "before");

    const auto refuses_file = [&](const std::string& path, const std::string& words) {
      return throws({ErrorCode::invalid_argument, {"rank 1", words}},
                    [&] { sync.load(world.rank() == 1 ? path : good); });
    };
    const auto refuses = [&](const std::string& bytes, const std::string& words) {
      std::ofstream(bad, std::ios::binary) << bytes;
      return refuses_file(bad, words);
    };
    const std::string bytes = contents(good);
    for (std::size_t at = 0; at < bytes.size(); at += 13) {
      std::string flipped = bytes;
      flipped[at] ^= 4;
      EXPECT_TRUE(refuses(flipped, "1bad"));
      EXPECT_TRUE(refuses(bytes.substr(0, at), "1bad"));
    }
    EXPECT_TRUE(refuses(std::string(100, 'x'), "not one of Ringlet's"));
    EXPECT_TRUE(refuses(std::string(bytes).replace(8, 1, "\2"), "version 2"));
    EXPECT_TRUE(refuses_file(good + "longer", "f32 [6], not f32 [5]"));
    EXPECT_TRUE(refuses_file(good + "diloco", "missing"));
    EXPECT_TRUE(refuses_file(good + "absent", "No such file"));
    EXPECT_TRUE(refuses_file(folder / ".", "not a file"));
    sync.save(good + "after");
    EXPECT_TRUE(contents(good + "after") == contents(good + "before"));
  });
}

TEST(Saving, FilesOfDifferentRunsAreRefused) {
  const ScratchDirectory folder;
  on_ranks(2, [&](Communicator& world) {
    Floats y(5, static_cast<float>(world.rank()));
    Communicator alone = world.split(world.rank());
    const std::string path = folder / std::to_string(world.rank());
    LocalSteps(alone, Tensors{tensor("y", y)}, {}).save(path);
    LocalSteps sync(world, Tensors{tensor("y", y)}, {});
    EXPECT_TRUE(throws({ErrorCode::invalid_argument, {"another run"}}, [&] { sync.load(path); }));
    EXPECT_EQ(y, Floats(5));
    sync.join(alone);
    sync.load(path);
    EXPECT_TRUE(throws({ErrorCode::mismatch, {"shared/model/y"}}, [&] { sync.join(world); }));
  });
}

TEST(Saving, AWriteThatFailsLeavesTheOldFileAndNoOther) {
  const ScratchDirectory folder;
  on_ranks(1, [&](Communicator& world) {
    Floats y(5000);
    LocalSteps sync(world, Tensors{tensor("y", y)}, {});
    sync.save(folder / "state");
    const std::string old = contents(folder / "state");
    train_step(sync, y, 0, 0);
    std::signal(SIGXFSZ, SIG_IGN);
    rlimit limit{};
    getrlimit(RLIMIT_FSIZE, &limit);
    const rlimit small{10000, limit.rlim_max};
    setrlimit(RLIMIT_FSIZE, &small);
    const auto refused = throws({ErrorCode::invalid_argument, {"cannot write", "too large"}},
                                [&] { sync.save(folder / "state"); });
    setrlimit(RLIMIT_FSIZE, &limit);
    EXPECT_TRUE(refused);
    EXPECT_TRUE(contents(folder / "state") == old);
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder / "."), {}), 1);
    EXPECT_TRUE(train_step(sync, y, 0, 1));
  });
}

// Each sample was saved after the first three steps of these runs.
TEST(Saving, ReadsTheSamplesOfVersion1) {
  on_ranks(1, [](Communicator& world) {
    Floats y(2), g(2);
    LocalOptions options = scaffold(2);
    options.outer_momentum = 0.5;
    LocalSteps sync(world, Tensors{tensor("y", y)}, options);
    Aggregator aggregator(world, Tensors{tensor("g", g)}, {.mode = Mode::asynchronous});
    const auto step = [&](float size) {
      y[1] += size;
      sync.step(1);
      g[1] = size;
      aggregator.submit("g");
      aggregator.wait();
    };
    for (const float size : {1, 2, 3}) step(size);
    if (knob("TEST_WRITE_SAMPLES", 0) != 0) {
      sync.save(SAMPLES "/local_steps.v1");
      aggregator.save(SAMPLES "/aggregator.v1");
    }
    step(4);
    const Floats expected = y;
    sync.load(SAMPLES "/local_steps.v1");
    aggregator.load(SAMPLES "/aggregator.v1");
    EXPECT_EQ(y, (Floats{0, 7.5}));
    step(4);
    EXPECT_EQ(y, expected);
    EXPECT_EQ(g, (Floats{0, 3}));
  });
}

}  // namespace
}  // namespace ringlet::test
