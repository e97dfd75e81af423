// Buffers that neighbours read in place.
#include <sys/wait.h>

#include <csignal>

#include "tests/support/hosts.hpp"
#include "tests/support/job.hpp"

namespace ringlet::test {
namespace {

constexpr std::size_t kBytes = 100'000;

struct Shared {
  explicit Shared(std::size_t bytes, char fill)
      : data(static_cast<char*>(allocate(bytes)), deallocate) {
    std::fill_n(data.get(), bytes, fill);
  }
  std::unique_ptr<char, void (*)(void*)> data;
};

/// Rank 0 lends a buffer, gives up and overwrites it, all while rank 1 is stopped and hears
/// nothing.
void expect_no_stale_read(const Environment& environment,
                          const std::function<char*()>& make_buffer) {
  const Latch joined(2), stopped, overwritten, judged;
  Job job({2, environment}, [&](int rank) {
    Communicator world = init();
    char* buffer = make_buffer();
    const Call call = all_gather(buffer + rank * kBytes, buffer, kBytes, DataType::byte);
    world.run(call);  // After this, each has mapped the other's buffers.
    joined.arrive();
    if (rank == 1) {
      EXPECT_TRUE(throws({ErrorCode::aborted, {"enough"}, {0}}, [&] {
        overwritten.wait();
        world.run(call);
      }));
      return judged.arrive();
    }
    stopped.wait();
    const Request request = world.start(call);
    world.abort("enough");
    std::fill_n(buffer, kBytes, 'x');
    overwritten.arrive();
    judged.wait();
  });
  joined.wait();
  job.signal(1, SIGSTOP);
  stopped.arrive();
  overwritten.wait();
  job.signal(1, SIGCONT);
  job.finish();
}

TEST(Loans, OfACallThatFailedAreNeverTakenForData) {
  expect_no_stale_read({}, [] { return static_cast<char*>(allocate(2 * kBytes)); });
  expect_no_stale_read({{"RINGLET_SINGLE_COPY", "on"}}, [] {
    static std::array<char, 2 * kBytes> memory;
    return memory.data();
  });
}

TEST(Loans, AreBackBeforeTheCallReturns) {
  run_job({3}, [](int rank) {
    Communicator world = init();
    const Shared buffer(kBytes, rank == 0 ? 'a' : '?');
    char* data = buffer.data.get();
    world.run(broadcast(data, data, kBytes, DataType::byte, 0));
    world.run(barrier());
    if (rank != 0) {
      std::fill_n(data, kBytes, '?');
      sleep_for(100ms);
    }
    world.run(broadcast(data, data, kBytes, DataType::byte, 0));
    if (rank == 0) std::fill_n(data, kBytes, 'x');
    EXPECT_EQ(std::count(data, data + kBytes, rank == 0 ? 'x' : 'a'), kBytes);
  });
}

TEST(SharedBuffers, AreCopiedForANeighbourThatCannotMapThem) {
  NEEDS_TEST_HOSTS();
  const Change shm = fresh_shm("64m");
  const Latch allocated(2), hidden;
  run_job({2}, [&](int rank) {
    Communicator world = init();
    const Shared buffer(kBytes, 1);
    allocated.arrive_and_wait();
    if (rank == 0) {
      for (const auto& entry : std::filesystem::directory_iterator("/dev/shm")) remove(entry);
      hidden.arrive();
    }
    hidden.wait();
    char* data = buffer.data.get();
    for (int call = 0; call < 3; ++call) world.run(allreduce(data, data, kBytes, DataType::u8));
    EXPECT_EQ(std::count(data, data + kBytes, 8), kBytes);
  });
}

TEST(SharedBuffers, AreNotWrittenByAForkedChild) {
  run_job({1}, [](int) {
    const Shared buffer(kBytes, 'a');
    const pid_t child = fork();
    if (child == 0)
      _exit(std::exchange(*static_cast<volatile char*>(buffer.data.get()), 'x') == 'a' ? 0 : 1);
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
    EXPECT_EQ(*buffer.data, 'a');
  });
}

TEST(SharedBuffers, FallBackToPrivateMemoryAndLeaveNothingBehind) {
  NEEDS_TEST_HOSTS();
  const Change shm = fresh_shm("8m");
  run_job({2}, [](int rank) {
    Communicator world = init();
    for (const std::size_t bytes : {1 << 20, 3 << 20, 32 << 20, 1 << 20}) {
      const Shared buffer(bytes, static_cast<char>(1 + rank));
      char* data = buffer.data.get();
      world.run(allreduce(data, data, bytes, DataType::u8));
      EXPECT_EQ(std::count(data, data + bytes, 3), bytes);
    }
  });
  EXPECT_TRUE(std::filesystem::is_empty("/dev/shm"));
}

}  // namespace
}  // namespace ringlet::test
