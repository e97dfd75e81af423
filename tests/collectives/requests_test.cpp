// Calls that are started, prepared or grouped.
#include <atomic>
#include <deque>
#include <random>

#include "tests/support/random_case.hpp"
#include "tests/support/ranks.hpp"

namespace ringlet::test {
namespace {

class Requests : public RanksTest {
 protected:
  std::vector<Trial> one_of_each(std::size_t count) const {
    std::vector<Trial> trials;
    for (const Collective collective : kCollectives) {
      trials.emplace_back(
          world,
          Case{.collective = collective, .count = count, .root = size - 1, .seed = trials.size()});
    }
    return trials;
  }
};

std::vector<Call> calls_of(const std::vector<Trial>& trials) {
  std::vector<Call> calls(trials.size());
  std::ranges::transform(trials, calls.begin(), &Trial::call);
  return calls;
}

TEST_F(Requests, EndWhileTheCallerSleeps) {
  const Trial trial(world, {.count = 300'000});
  std::atomic<bool> ended = false;
  const Request request = world.start(trial.call(), [&](const Error*) { ended = true; });
  ASSERT_TRUE(eventually([&] { return ended.load(); }));
  EXPECT_TRUE(trial.is_right());
}

TEST_F(Requests, CanBeAwaitedInAnyOrder) {
  const std::vector<Trial> trials = one_of_each(3000);
  std::deque<Request> requests;
  for (const Trial& trial : trials) requests.push_back(world.start(trial.call()));
  for (std::size_t i = 0; i < trials.size(); ++i) {
    const std::size_t which = rank % 2 == 0 ? trials.size() - 1 - i : i;
    requests[which].wait();
    EXPECT_TRUE(trials[which].is_right());
  }
}

TEST_F(Requests, MatchBlockingCallsOnOtherRanks) {
  const Trial trial(world, {.count = 50'000});
  Request request;
  if (rank % 2 == 0) {
    request = world.start(trial.call());
  } else {
    world.run(trial.call());
  }
  EXPECT_TRUE(runs_right(world, {.count = 3}));
  if (rank % 2 == 0) request.wait();
  EXPECT_TRUE(trial.is_right());
}

TEST_F(Requests, CallBackOnceOnAnotherThreadBeforeWaitReturns) {
  const Trial trial(world, {});
  const auto caller = std::this_thread::get_id();
  int calls = 0;
  Request request = world.start(trial.call(), [&](const Error* error) {
    EXPECT_EQ(error, nullptr);
    EXPECT_NE(std::this_thread::get_id(), caller);
    EXPECT_TRUE(trial.is_right());
    sleep_for(10ms);
    ++calls;
  });
  request.wait();
  EXPECT_EQ(calls, 1);
  request.wait();
  EXPECT_EQ(calls, 1);
}

TEST_F(Requests, RunOnWhenDetached) {
  const Trial trial(world, {.count = 50'000});
  std::atomic<bool> ended = false;
  world.start(trial.call(), [&](const Error*) { ended = true; }).detach();
  ASSERT_TRUE(eventually([&] { return ended.load(); }));
  EXPECT_TRUE(trial.is_right());
}

TEST_F(Requests, AreAwaitedWhenDropped) {
  const Trial trial(world, {.count = 50'000});
  { const Request dropped = world.start(trial.call()); }
  EXPECT_TRUE(trial.is_right());
}

TEST_F(Requests, ABarrierOutlastsATimedWaitUntilTheLastRankArrives) {
  Communicator side = world.duplicate();
  Request request;
  if (rank != 0) {
    request = world.start(barrier());
    EXPECT_FALSE(request.wait_for(0ms));
    EXPECT_FALSE(request.wait_for(20ms));
  }
  side.run(barrier());
  if (rank == 0) request = world.start(barrier());
  EXPECT_TRUE(request.wait_for(1min));
}

TEST_F(Requests, KeepTheirOwnCopyOfALayout) {
  std::vector<std::size_t> counts(size, 1);
  std::vector<int> all(size);
  if (rank == 0) sleep_for(10ms);
  Request request = world.start(all_gather_v(&rank, all.data(), {counts}, DataType::i32));
  std::ranges::fill(counts, 0);
  request.wait();
  for (int r = 0; r < size; ++r) EXPECT_EQ(all[r], r);
}

TEST_F(Requests, PersistentCallsReadTheirBuffersAtEveryStart) {
  for (const std::size_t count : {2, 3000}) {
    for (Trial& trial : one_of_each(count)) {
      Persistent persistent = world.prepare(trial.call());
      for (int round = 0; round < 4; ++round) {
        trial.refill(100 + round);
        round % 2 == 0 ? persistent.run() : persistent.start().wait();
        ASSERT_TRUE(trial.is_right());
      }
    }
  }
}

TEST_F(Requests, PreparingIsLocal) {
  const Trial trial(world, {});
  if (rank == 0) world.prepare(trial.call());
  EXPECT_TRUE(runs_right(world, {.count = 3}));
}

TEST_F(Requests, AGroupIsRunStartedOrPreparedAsOne) {
  std::vector<Trial> trials = one_of_each(500);
  const std::vector<Call> calls = calls_of(trials);
  Persistent persistent = world.prepare(calls);
  const std::function<void()> ways[] = {[&] { world.run(calls); },
                                        [&] { world.start(calls).wait(); },
                                        [&] { persistent.run(); }, [&] { persistent.run(); }};
  std::uint64_t seed = 100;
  for (const auto& way : ways) {
    for (Trial& trial : trials) trial.refill(++seed);
    way();
    for (const Trial& trial : trials) ASSERT_TRUE(trial.is_right());
  }
}

TEST_F(Requests, AnEmptyGroupEndsAtOnce) {
  world.run(std::span<const Call>{});
  world.start(std::span<const Call>{}).wait();
}

using LongRun = RanksTest;

// Ranks agree on the calls alone. Each decides for itself when to dawdle, block and wait.
TEST_F(LongRun, RandomCallsWithRandomDelaysAreRight) {
  const std::size_t seed = knob("TEST_SEED", 1);
  SCOPED_TRACE("TEST_SEED=" + std::to_string(seed));
  std::mt19937_64 shared(seed), own(noise(seed, rank, 0));
  Communicator other = world.duplicate();
  struct Pending {
    Trial trial;
    Request request = {};
  };
  std::deque<Pending> pending;
  for (std::size_t left = knob("TEST_CALLS", 500); left > 0; --left) {
    Communicator& communicator = shared() % 3 == 0 ? other : world;
    Trial trial(communicator, random_case(shared, size));
    if (own() % 16 == 0) sleep_for(own() % 3000 * 1us);
    if (own() % 2 == 0) {
      communicator.run(trial.call());
      EXPECT_TRUE(trial.is_right());
    } else {
      pending.push_back({std::move(trial)});
      pending.back().request = communicator.start(pending.back().trial.call());
    }
    for (const std::size_t keep = left == 1 ? 0 : own() % 8; pending.size() > keep;) {
      pending.front().request.wait();
      EXPECT_TRUE(pending.front().trial.is_right());
      pending.pop_front();
    }
  }
}

}  // namespace
}  // namespace ringlet::test
