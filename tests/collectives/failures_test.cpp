// Calls that fail while all ranks live: disagreements, deadlines and aborts.
#include "tests/support/job.hpp"

namespace ringlet::test {
namespace {

using enum DataType;

class Mismatch : public LinkTest {
 protected:
  /// After one good call, the last rank makes the odd call and the others the usual one. Every
  /// rank must hear of it, in that call or in what `then` does.
  static void expect_error(int size, const Case& usual, const Case& odd,
                           std::vector<std::string> words, void (*then)(Communicator&) = nullptr) {
    words.emplace_back("#2");
    const Latch ready(size);
    run_job(ranks(size), [&](int rank) {
      Communicator world = init();
      const Trial trial(world, rank == size - 1 ? odd : usual);
      world.run(barrier());
      ready.arrive_and_wait();
      const auto start = Clock::now();
      EXPECT_TRUE(throws({ErrorCode::mismatch, words}, [&] {
        world.run(trial.call());
        if (then != nullptr) then(world);
      }));
      EXPECT_TRUE(Clock::now() - start < 5s);
      EXPECT_TRUE(trial.guards_are_intact());
    });
  }

  static void go_on(Communicator& world) { world.run(barrier()); }
  static void close(Communicator& world) { world.close(); }
};
OVER_BOTH_LINKS(Mismatch);

TEST_P(Mismatch, OfSlightlyDifferentCountsShowsBoth) {
  expect_error(4, {.count = 100'000}, {.count = 99'998},
               {"allreduce", "rank 3", "100000 x f32", "99998 x f32"});
}

TEST_P(Mismatch, OfCountsThatChooseDifferentAlgorithmsShowsBoth) {
  expect_error(3, {.count = 8}, {.count = 8'000'000}, {"8 x f32", "8000000 x f32"});
}

TEST_P(Mismatch, OfTypesOfOneWidthShowsBoth) {
  expect_error(3, {.type = f32}, {.type = i32}, {"f32", "i32"});
}

TEST_P(Mismatch, OfOperatorsShowsBoth) {
  expect_error(3, {.op = Op::sum}, {.op = Op::max}, {"sum", "max"});
}

TEST_P(Mismatch, OfCollectivesShowsBoth) {
  expect_error(3, {Collective::allreduce}, {Collective::all_gather}, {"allreduce", "all_gather"});
}

TEST_P(Mismatch, OfRootsIsFound) {
  expect_error(3, {.collective = Collective::broadcast, .root = 0},
               {.collective = Collective::broadcast, .root = 1}, {"root"}, go_on);
}

TEST_P(Mismatch, OfRanksThatBothWaitForTheOtherIsFound) {
  expect_error(2, {.collective = Collective::broadcast, .root = 1},
               {.collective = Collective::broadcast, .root = 0}, {"root"});
}

TEST_P(Mismatch, OfTwoRootsThatOnlySendIsFoundByClose) {
  expect_error(2, {.collective = Collective::broadcast, .count = 8, .root = 0},
               {.collective = Collective::broadcast, .count = 8, .root = 1}, {"root"}, close);
}

TEST_P(Mismatch, OfAZeroCountIsFoundByClose) {
  expect_error(3, {.count = 8}, {.count = 0}, {"8 x f32", "0 x f32"}, close);
}

TEST_P(Mismatch, OfUnevenLengthsIsFoundPerMessage) {
  run_job(ranks(2), [](int rank) {
    Communicator world = init();
    const Buffer input(120), output(80);
    const std::size_t counts[] = {10, 10};
    EXPECT_TRUE(throws({ErrorCode::mismatch, {"120", "40"}}, [&] {
      world.run(gather_v(input.data(), rank == 0 ? 10 : 30, output.data(), {counts}, f32, 0));
      world.run(barrier());
    }));
    EXPECT_TRUE(output.guards_are_intact());
  });
}

TEST_P(Mismatch, OfAMessageLongerThanItsReceiveIsFound) {
  for (const std::size_t room : {8, 500'000}) {
    run_job(ranks(2), [&](int rank) {
      Communicator world = init();
      const Buffer data(rank == 0 ? room + 1 : room);
      EXPECT_TRUE(throws({ErrorCode::mismatch}, [&] {
        world.run(rank == 0 ? send(data.data(), room + 1, byte, 1)
                            : receive(data.data(), room, byte, 0));
        if (rank == 0) world.run(barrier());
      }));
      EXPECT_TRUE(data.guards_are_intact());
    });
  }
}

TEST_P(Mismatch, IsNoneWhenOnlyTheTypesOfMovedBytesDiffer) {
  run_job(ranks(2), [](int rank) {
    Communicator world = init();
    std::uint64_t value = rank == 0 ? 42 : 0;
    world.run(broadcast(&value, &value, rank == 0 ? 1 : 8, rank == 0 ? u64 : byte, 0));
    EXPECT_EQ(value, 42U);
    world.close();
  });
}

TEST_P(Mismatch, FailsItsOwnCommunicatorForGoodAndNoOther) {
  run_job(ranks(3), [](int rank) {
    Communicator world = init();
    Communicator doomed = world.duplicate();
    const Trial trial(doomed, {.count = rank == 0 ? 50'000U : 60'000U});
    bool told = false;
    Request request = doomed.start(trial.call(), [&](const Error* error) {
      told = error != nullptr && error->code() == ErrorCode::mismatch;
    });
    EXPECT_TRUE(throws({ErrorCode::mismatch}, [&] { request.wait(); }));
    EXPECT_TRUE(told);
    EXPECT_TRUE(throws({ErrorCode::mismatch}, [&] { doomed.run(barrier()); }));
    EXPECT_TRUE(works(world));
  });
}

using Abort = LinkTest;
OVER_BOTH_LINKS(Abort);

TEST_P(Abort, EndsTheCallsOfAllRanksWithItsReason) {
  run_job(ranks(3), [](int rank) {
    Communicator world = init();
    if (rank == 1) {
      sleep_for(100ms);
      world.abort("the loss is NaN");
    }
    EXPECT_TRUE(throws({ErrorCode::aborted, {"the loss is NaN"}}, [&] { world.run(barrier()); }));
  });
}

TEST_P(Abort, FromAnotherThreadEndsABlockedCall) {
  run_job(ranks(2), [](int rank) {
    Communicator world = init();
    const std::jthread watchdog([&] {
      sleep_for(100ms);
      if (rank == 0) world.abort("watchdog");
    });
    EXPECT_TRUE(throws({ErrorCode::aborted, {"watchdog"}},
                       [&] { world.run(receive(nullptr, 0, byte, 1 - rank)); }));
  });
}

TEST_P(Abort, FollowsAnExceptionFromWhileWaiting) {
  struct Interrupt {};
  const Latch joined(2);
  run_job(ranks(2), [&](int rank) {
    Communicator world = init({.while_waiting = [&] {
      if (rank == 0 && joined.is_open()) throw Interrupt{};
    }});
    joined.arrive_and_wait();
    if (rank == 0) {
      EXPECT_THROW(world.run(receive(nullptr, 0, byte, 1)), Interrupt);
    }
    EXPECT_TRUE(throws({ErrorCode::aborted}, [&] { world.run(barrier()); }));
  });
}

using Deadline = LinkTest;
OVER_BOTH_LINKS(Deadline);

TEST_P(Deadline, CanBeChangedAndIsInherited) {
  const Latch judged;
  run_job(ranks(2), [&](int rank) {
    Communicator world = init({.timeout = 100ms});
    world.set_timeout(1h);
    if (rank == 1) sleep_for(700ms);
    world.run(barrier());
    world.set_timeout(100ms);
    Communicator copy = world.duplicate();
    if (rank == 1) return judged.wait();
    EXPECT_TRUE(throws({ErrorCode::timeout, {"within 100ms"}, {1}}, [&] { copy.run(barrier()); }));
    judged.arrive();
  });
}

TEST_P(Deadline, NamesTheRankThatSkippedACall) {
  const Latch ready(4), judged(3);
  run_job(ranks(4, {{"RINGLET_TIMEOUT", "2s"}}), [&](int rank) {
    Communicator world = init();
    const Trial trial(world, {.count = 100'000});
    world.run(barrier());
    ready.arrive_and_wait();
    if (rank == 2) return judged.wait();
    EXPECT_TRUE(throws({ErrorCode::timeout, {"allreduce", "#2", "rank 2"}, {2}},
                       [&] { world.run(trial.call()); }));
    judged.arrive();
  });
}

}  // namespace
}  // namespace ringlet::test
