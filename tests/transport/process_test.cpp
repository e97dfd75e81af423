// The library as a guest in a process: its signals, memory, forks and exit.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "tests/support/job.hpp"

namespace ringlet::test {
namespace {

std::string contents_of(const char* path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

bool ucx_is_loaded() { return contents_of("/proc/self/maps").find("libucp") != std::string::npos; }

std::size_t megabytes(const std::string& field) {
  const std::string status = contents_of("/proc/self/status");
  return std::stoull(status.substr(status.find(field) + field.size())) >> 10;
}

std::map<int, sighandler_t> signal_handlers() {
  std::map<int, sighandler_t> handlers;
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action {};
    if (sigaction(number, nullptr, &action) == 0) handlers[number] = action.sa_handler;
  }
  return handlers;
}

using Guest = LinkTest;
OVER_BOTH_LINKS(Guest);

TEST_P(Guest, LoadsUcxOnlyWhenNeededAndLeavesSignalsAlone) {
  run_job(ranks(2), [](int) {
    std::signal(SIGHUP, [](int) {});
    const auto before = signal_handlers();
    Communicator world = init();
    EXPECT_TRUE(works(world));
    EXPECT_EQ(ucx_is_loaded(), GetParam() == Link::ucx);
    EXPECT_EQ(signal_handlers(), before);
  });
}

using Memory = LinkTest;
OVER_BOTH_LINKS(Memory);

TEST_P(Memory, DoesNotGrowWithTheMessage) {
  run_job(ranks(2), [](int rank) {
    const std::size_t count = (knob("TEST_MEGABYTES", 256) << 20) / sizeof(float);
    std::vector<float> input(count, static_cast<float>(rank + 1)), output(count, -1);
    const std::size_t before = megabytes("VmRSS:");
    Communicator world = init();
    world.run(allreduce(input.data(), output.data(), count, DataType::f32));
    world.run(allreduce(output.data(), output.data(), count, DataType::f32));
    EXPECT_LT(megabytes("VmHWM:") - before, 32U);
    EXPECT_EQ(std::ranges::count(output, 6.0F), std::ssize(output));
  });
}

using Fork = LinkTest;
OVER_BOTH_LINKS(Fork);

TEST_P(Fork, DuringACallRefusesTheChildAndSparesTheParent) {
  const Latch child_ended;
  run_job(ranks(2), [&](int rank) {
    Communicator world = init();
    const Trial trial(world, {.count = 100'000});
    if (rank == 1) child_ended.wait();
    Request request = world.start(trial.call());
    if (rank == 0) {
      const pid_t child = fork();
      if (child == 0) {
        const Expected refusal{ErrorCode::invalid_argument, {"fork"}};
        EXPECT_TRUE(throws(refusal, [&] { world.run(barrier()); }));
        EXPECT_TRUE(throws(refusal, [&] { request.wait(); }));
        return;  // Through the destructors, to exit().
      }
      int status = -1;
      waitpid(child, &status, 0);
      EXPECT_EQ(status, 0);
      child_ended.arrive();
    }
    request.wait();
    EXPECT_TRUE(trial.is_right());
    EXPECT_TRUE(works(world));
  });
}

TEST_P(Fork, DoesNotHideTheParentsDeath) {
  const Latch ready(2), noticed;
  Job job(ranks(2, {{"RINGLET_PEER_TIMEOUT", "2s"}}), [&](int rank) {
    Communicator world = init();
    world.run(barrier());
    ready.arrive_and_wait();
    if (rank == 1) {
      if (fork() != 0) raise(SIGKILL);
      noticed.wait();
      _exit(0);
    }
    EXPECT_TRUE(throws({ErrorCode::peer_lost, {"rank 1"}, {1}}, [&] { world.run(barrier()); }));
  });
  job.finish({1});
  noticed.arrive();
}

using Shutdown = LinkTest;
OVER_BOTH_LINKS(Shutdown);

TEST_P(Shutdown, TakesCommunicatorsInAnyOrder) {
  run_job(ranks(3), [](int rank) {
    Communicator all[3] = {init()};
    all[1] = all[0].duplicate();
    all[2] = all[0].split(0, -rank);
    for (Communicator& each : all) EXPECT_TRUE(runs_right(each));
    for (int i = 0; i < 3; ++i) all[(rank + i) % 3] = {};
  });
}

TEST_P(Shutdown, TakesCommunicatorsThatAreNeverFreed) {
  run_job(ranks(3), [](int) {
    Communicator world = init();
    Communicator twin = world.duplicate();
    EXPECT_TRUE(runs_right(world));
    EXPECT_TRUE(runs_right(twin));
    std::exit(HasFailure() ? 1 : 0);
  });
}

TEST_P(Shutdown, TakesACommunicatorThatIsFreedDuringExit) {
  run_job(ranks(3), [](int) {
    static Communicator world;
    world = init();
    EXPECT_TRUE(runs_right(world));
  });
}

/// Rank 0 exits with a started call, before rank 1 makes it.
void exit_with_a_call_under_way(const JobShape& shape, int status, void (*then)(Communicator&)) {
  const Latch exiting;
  Job job(shape, [&](int rank) {
    Communicator world = init();
    if (rank == 0) {
      const Trial trial(world, {.count = 500'000});
      const Request request = world.start(trial.call());
      exiting.arrive();
      std::exit(status);
    }
    exiting.wait();
    sleep_for(100ms);
    then(world);
  });
  job.finish(status == 0 ? std::vector<int>() : std::vector{0});
}

TEST_P(Shutdown, WithStatusZeroFinishesStartedCalls) {
  exit_with_a_call_under_way(
      ranks(2), 0, [](Communicator& world) { EXPECT_TRUE(runs_right(world, {.count = 500'000})); });
}

TEST_P(Shutdown, WithAnotherStatusFailsThemAtOnce) {
  exit_with_a_call_under_way(ranks(2), 1, [](Communicator& world) {
    EXPECT_TRUE(throws({ErrorCode::peer_lost, {"rank 0", "left with calls under way"}, {0}},
                       [&] { world.run(receive(nullptr, 0, DataType::byte, 0)); }));
  });
}

TEST_P(Shutdown, LeavesALateReceiverItsData) {
  for (const std::size_t count : {1, 2000, 500'000}) {
    run_job(ranks(3), [&](int rank) {
      Communicator world = init();
      if (rank == 2) sleep_for(300ms);
      EXPECT_TRUE(runs_right(world, {Collective::broadcast, count}));
    });
  }
}

TEST_P(Shutdown, LeavesALateReceiverItsMessage) {
  run_job(ranks(2), [](int rank) {
    Communicator world = init();
    int value = rank == 0 ? 42 : 0;
    if (rank == 1) sleep_for(300ms);
    world.run(rank == 0 ? send(&value, 1, DataType::i32, 1) : receive(&value, 1, DataType::i32, 0));
    EXPECT_EQ(value, 42);
  });
}

}  // namespace
}  // namespace ringlet::test
