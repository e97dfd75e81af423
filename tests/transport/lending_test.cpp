// Long messages between hosts, which leave from the caller's memory and may arrive in it.
#include <csignal>

#include "tests/support/hosts.hpp"
#include "tests/support/job.hpp"

namespace ringlet::test {
namespace {

Call broadcast_of(std::vector<char>& data) {
  return broadcast(data.data(), data.data(), data.size(), DataType::byte, 0);
}

// A connection that is reset loses what its socket held, so that must be sent again.
TEST(Lending, EndsWithTheCallThoughNothingIsAcknowledged) {
  NEEDS_TEST_HOSTS();
  const Latch warm(2), is_cut, overwritten;
  Job job({2, {}, {0, 1}}, [&](int rank) {
    Communicator world = init();
    EXPECT_TRUE(works(world));
    std::vector<char> data(60'000, rank == 0 ? 'a' : '?');
    warm.arrive();
    is_cut.wait();
    world.run(broadcast_of(data));
    if (rank == 0) {
      std::ranges::fill(data, 'x');
      overwritten.arrive();
    } else {
      EXPECT_EQ(std::ranges::count(data, 'a'), data.size());
    }
    world.close();
  });
  warm.wait();
  {
    const Change cut("testnet cut host1", "testnet mend host1");
    is_cut.arrive();
    overwritten.wait();
    std::ignore = std::system(("ss -HKt dst " + address_of(1) + " >/dev/null").c_str());
  }
  job.finish();
}

// The receiver is stopped, so UCX is left with parts of the buffer that it could not send.
TEST(Lending, EndsWhenTheCallFailsAndHarmsNoOtherCommunicator) {
  const Latch joined(2), stopped, overwritten;
  Job job({2, over_ucx()}, [&](int rank) {
    Communicator world = init();
    Communicator other = world.duplicate();
    std::vector<char> data(20'000'000, rank == 0 ? 'a' : '?');
    if (rank == 0) {
      joined.arrive();
      stopped.wait();
    }
    Request request = world.start(broadcast_of(data));
    if (rank == 0) {
      EXPECT_FALSE(request.wait_for(100ms));
      world.abort("enough");
    } else {
      joined.arrive();
    }
    EXPECT_TRUE(throws({ErrorCode::aborted, {"enough"}, {0}}, [&] { request.wait(); }));
    EXPECT_EQ(std::ranges::count(data, 'x'), 0);
    const char mark = rank == 0 ? 'x' : 'y';
    std::ranges::fill(data, mark);
    overwritten.arrive();
    EXPECT_TRUE(works(other));
    EXPECT_EQ(std::ranges::count(data, mark), data.size());
    other.close();
  });
  joined.wait();
  job.signal(1, SIGSTOP);
  stopped.arrive();
  overwritten.wait();
  job.signal(1, SIGCONT);
  job.finish();
}

// A sparse sum lends buffers of its own. ASan would see them used after they are freed.
TEST(Lending, EndsBeforeASparseSumFreesItsBuffers) {
  const Latch under_way(3);
  Job job({3, over_ucx()}, [&](int) {
    Communicator world = init();
    std::vector<float> values(1'000'000, 1);
    Call call = allreduce(values.data(), values.data(), values.size(), DataType::f32, Op::average);
    call.codec = "topk:ratio=0.1,links=all";
    world.run(call);
    under_way.arrive();
    EXPECT_TRUE(throws({ErrorCode::peer_lost, {}, {2}}, [&] {
      while (true) world.run(call);
    }));
  });
  under_way.wait();
  job.signal(2, SIGKILL);
  job.finish({2});
}

// With no room for a copy, the call waits for the acknowledgements instead.
TEST(Lending, NeedsNoMemoryOfTheSenders) {
  run_job({2, over_ucx()}, [](int rank) {
    if (rank == 0) set_variable("RINGLET_MEMORY", "dynamic:cap=1k");
    Communicator world = init();
    EXPECT_TRUE(runs_right(world, {Collective::broadcast, 30 * 30 * 1024}));
    world.close();
  });
}

}  // namespace
}  // namespace ringlet::test
