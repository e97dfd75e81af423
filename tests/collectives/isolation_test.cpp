// What one call or thread does must not harm another: slow codecs, caps, errors and closing.
#include "tests/support/hooked_codec.hpp"
#include "tests/support/job.hpp"

namespace ringlet::test {
namespace {

using enum DataType;

using Isolation = LinkTest;
OVER_BOTH_LINKS(Isolation);

TEST_P(Isolation, NoCodecIsSoSlowThatItsRankIsExpelled) {
  run_job(ranks(3, {{"RINGLET_PEER_TIMEOUT", "500ms"}}), [](int rank) {
    std::atomic<bool> is_slow = false;
    register_hooked_codec([&] {
      if (is_slow.exchange(false)) sleep_for(1500ms);
    });
    Communicator world = init();
    Trial trial(world, {});
    is_slow = rank == 0;
    world.run(hooked(trial));
    EXPECT_TRUE(trial.is_right());
    trial.refill(1);
    is_slow = rank == 1;
    world.start(hooked(trial)).wait();
    EXPECT_TRUE(trial.is_right());
  });
}

TEST_P(Isolation, ThreadsOnDifferentCommunicatorsComputeAtTheSameTime) {
  run_job(ranks(2), [](int) {
    const Latch both_encode(2);
    register_hooked_codec([&] { both_encode.arrive_and_wait(); });
    Communicator first = init();
    Communicator second = first.duplicate();
    const auto reduce = [](Communicator& over) {
      const Trial trial(over, {});
      over.run(hooked(trial));
      EXPECT_TRUE(trial.is_right());
    };
    const std::jthread other(reduce, std::ref(second));
    reduce(first);
  });
}

TEST_P(Isolation, AnAbortedCallReturnsOnlyOnceItsCodecHas) {
  run_job(ranks(2), [](int) {
    const Latch encoding;
    std::atomic<bool> has_returned = false;
    register_hooked_codec([&] {
      encoding.arrive();
      sleep_for(200ms);
      has_returned = true;
    });
    Communicator world = init();
    const Trial trial(world, {.count = 100'000});
    const std::jthread watchdog([&] {
      encoding.wait();
      world.abort("enough");
    });
    EXPECT_TRUE(throws({ErrorCode::aborted}, [&] { world.run(hooked(trial)); }));
    EXPECT_TRUE(has_returned || !encoding.is_open());
    encoding.arrive();
  });
}

TEST_P(Isolation, AnErrorFromARunningCallIsNeverARefusal) {
  run_job(ranks(2), [](int rank) {
    register_hooked_codec([rank] {
      if (rank == 1) throw Error(ErrorCode::invalid_argument, "not these values");
    });
    Communicator world = init();
    Communicator other = world.duplicate();
    const Trial trial(world, {});
    EXPECT_TRUE(throws({ErrorCode::system, {"not these values", "rank 1"}, {1}},
                       [&] { world.run(hooked(trial)); }));
    EXPECT_TRUE(runs_right(other));
  });
}

TEST_P(Isolation, ACodecMayThrowAnythingAndAskForTheRank) {
  run_job(ranks(2), [](int rank) {
    Communicator world = init();
    register_codec("nosy", [&](CodecParameters&) -> std::unique_ptr<Codec> {
      throw Error(ErrorCode::invalid_argument, "not on rank " + std::to_string(world.rank()));
    });
    register_hooked_codec([] { throw 42; });
    const Trial trial(world, {});
    Call nosy = trial.call();
    nosy.codec = "nosy";
    EXPECT_TRUE(throws({ErrorCode::invalid_argument, {"on rank " + std::to_string(rank)}},
                       [&] { world.run(nosy); }));
    EXPECT_TRUE(throws({ErrorCode::system}, [&] { world.start(hooked(trial)).wait(); }));
  });
}

TEST_P(Isolation, CloseOnOneThreadLeavesAnotherItsCall) {
  run_job(ranks(2), [](int rank) {
    const Latch in_hook, closed;
    auto token = std::make_shared<int>();
    const std::weak_ptr<int> state = token;  // It lasts as long as the communicator's state.
    const std::thread::id main = std::this_thread::get_id();
    Communicator world = init({.while_waiting = [&, token = std::move(token)] {
      if (std::this_thread::get_id() == main || in_hook.is_open()) return;
      in_hook.arrive();
      closed.wait();
      sleep_for(100ms);
      EXPECT_FALSE(state.expired());
    }});
    const std::jthread waiter(
        [&] { EXPECT_THROW(world.run(receive(nullptr, 0, byte, 1 - rank)), Error); });
    in_hook.wait();
    world.close();
    closed.arrive();
  });
}

TEST_P(Isolation, CloseMayComeAtAnyMomentOfAnotherThreadsCalls) {
  run_job(ranks(2), [](int) {
    Communicator world = init();
    for (int turn = 0; turn < 50; ++turn) {
      Communicator doomed = world.duplicate();
      const std::jthread caller(
          [&] { EXPECT_THROW(while (doomed.size() == 2) doomed.run(barrier()), Error); });
      sleep_for(turn * 10us);
      try {
        doomed.close();
      } catch (const Error& error) {  // The ranks have made unequal numbers of calls.
        EXPECT_EQ(error.code(), ErrorCode::peer_lost) << error.what();
      }
    }
    EXPECT_TRUE(runs_right(world));
  });
}

// The aborts come ever later, so some fall into the local work after the last message.
TEST(Aborts, LeaveErrorFeedbackAsItWasUnlessTheCallSucceeds) {
  run_job({1}, [](int) {
    Communicator world = init();
    std::vector<std::uint16_t> gradients(1 << 20, 0x3f81);
    Clock::duration delay = 100us;
    for (int successes = 0; successes < 3; delay += delay / 16) {
      Communicator doomed = world.duplicate();
      ErrorFeedback feedback;
      Call call = allreduce(gradients.data(), gradients.data(), gradients.size(), bf16);
      call.feedback = &feedback;
      const std::jthread watchdog([&] {
        sleep_for(delay);
        doomed.abort("enough");
      });
      try {
        doomed.run(call);
        ++successes;
      } catch (const Error&) {
        ASSERT_EQ(feedback.size(), 0U);
      }
    }
  });
}

// Rank 0's pool is full while a message for another communicator lies in its way.
TEST(MemoryCaps, NeverMakeStartThrowForACallThatHasBegun) {
  const Latch full, sent, judged;
  run_job({3, {{"RINGLET_MEMORY", "dynamic:cap=1M"}}}, [&](int rank) {
    Communicator world = init();
    if (rank == 2) return judged.wait();
    Communicator pair = world.subset(std::array{0, 1});
    Communicator early = pair.duplicate();
    int value = 42 * rank;
    if (rank == 1) {
      full.wait();
      const Trial trial(early, {});
      const Request request = early.start(trial.call());
      pair.run(send(&value, 1, i32, 0));
      sent.arrive();
      judged.wait();
      return early.abort("enough");
    }
    std::vector<std::uint16_t> gradients(1 << 18);  // Their copy in f32 fills the pool.
    ErrorFeedback feedback;
    Call large = allreduce(gradients.data(), gradients.data(), gradients.size(), bf16);
    large.feedback = &feedback;
    const Request pending = world.start(large);
    full.arrive();
    sent.wait();
    pair.start(receive(&value, 1, i32, 1)).wait();
    EXPECT_EQ(value, 42);
    world.abort("enough");
    judged.arrive();
  });
}

TEST(MemoryCaps, FailOnlyTheCommunicatorOfALateReceiverAndExpelNobody) {
  const std::string again = "127.0.0.1:" + std::to_string(free_port());
  const Latch sender_failed;
  run_job({2, over_ucx()}, [&](int rank) {
    if (rank == 1) set_variable("RINGLET_MEMORY", "dynamic:cap=1M");
    Communicator world = init();
    Communicator other = world.duplicate();
    std::vector<float> values(4 << 20);
    if (rank == 1) sender_failed.wait();
    EXPECT_TRUE(throws({ErrorCode::system, {"rank 1", "RINGLET_MEMORY"}, {1}}, [&] {
      world.run(broadcast(values.data(), values.data(), values.size(), f32, 0));
    }));
    sender_failed.arrive();
    EXPECT_TRUE(runs_right(other));
    EXPECT_EQ(world.shrink().size(), 2);
    Communicator anew = init(rank, 2, again);
    EXPECT_TRUE(runs_right(anew));
  });
}

}  // namespace
}  // namespace ringlet::test
