// Communicators, however they are made and freed.
#include "tests/bindings/mpi/support.hpp"

namespace {

TEST(Communicators, MayComeByAnyRouteAndHaveTheirHandlesReused) {
  const int periodic = 1;
  for (int round = 0; round < 12; ++round) {
    MPI_Comm comm{};
    MPI_Request request{};
    const int step = round % 3 == 0 ? 2 + round % 2 : 1;
    if (round % 3 == 0) MPI_Comm_split(MPI_COMM_WORLD, me % step, -me, &comm);
    if (round % 3 == 1) MPI_Cart_create(MPI_COMM_WORLD, 1, &size, &periodic, 1, &comm);
    if (round % 3 == 2) {
      MPI_Comm_idup(MPI_COMM_WORLD, &comm, &request);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    EXPECT_EQ(sum_of_ranks(comm), sum_of_every(step, me % step));
    MPI_Comm_free(&comm);
  }
}

TEST(Communicators, MayRunACollectiveWhileTheyAreFreed) {
  const auto on_delete = [](MPI_Comm comm, int /*key*/, void* sum, void* /*state*/) {
    *static_cast<int*>(sum) = sum_of_ranks(comm);
    return +MPI_SUCCESS;
  };
  int key = 0;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, nullptr);
  for (int round = 0; round < 8; ++round) {
    const int step = 1 + round % 2;
    MPI_Comm comm{};
    MPI_Comm_split(MPI_COMM_WORLD, me % step, me, &comm);
    // MPI deletes attributes by their age, and in the later rounds that differs among the ranks.
    const bool is_early = round < 4 || me == 0;
    int last_sum = -1;
    if (is_early) MPI_Comm_set_attr(comm, key, &last_sum);
    EXPECT_EQ(sum_of_ranks(comm), sum_of_every(step, me % step));
    if (!is_early) MPI_Comm_set_attr(comm, key, &last_sum);
    MPI_Comm_free(&comm);
    EXPECT_EQ(last_sum, sum_of_every(step, me % step));
  }
  MPI_Comm_free_keyval(&key);
}

TEST(Communicators, BetweenTwoGroupsGoToMpi) {
  MPI_Comm half{}, between{};
  MPI_Comm_split(MPI_COMM_WORLD, me % 2, me, &half);
  MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - me % 2, 0, &between);
  EXPECT_EQ(sum_of_ranks(between), sum_of_every(2, 1 - me % 2));
  MPI_Comm_free(&between);
  MPI_Comm_free(&half);
}

TEST(Communicators, ServeOneThreadEach) {
  std::vector<MPI_Comm> comms(3);
  for (MPI_Comm& comm : comms) MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  std::vector<std::thread> threads;
  threads.reserve(comms.size());
  for (std::size_t i = 0; i < comms.size(); ++i) {
    threads.emplace_back([comm = comms[(i + me) % comms.size()]] {
      for (int call = 0; call < 100; ++call) EXPECT_EQ(sum_of_ranks(comm), sum_of_every(1, 0));
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (MPI_Comm& comm : comms) MPI_Comm_free(&comm);
}

TEST(Communicators, MayBeFreedAtOtherTimesOnEachRank) {
  std::vector<MPI_Comm> old;
  for (int round = 0; round < 60; ++round) {
    MPI_Comm_dup(MPI_COMM_WORLD, &old.emplace_back());
    int sum = -1;
    const int mine = me + round;
    Function{"Allreduce", round % 7 == 6 ? Function::non_blocking : Function::blocking}(
        &mine, &sum, 1, MPI_INT, MPI_SUM, old.back());
    EXPECT_EQ(sum, sum_of_every(1, 0) + round * size);
    EXPECT_EQ(sum_of_ranks(old.back()), sum_of_every(1, 0));
    if (round % (round < 30 ? me + 1 : 2) != 0) continue;
    if (me % 2 == 1) std::ranges::reverse(old);
    for (MPI_Comm& comm : std::exchange(old, {})) MPI_Comm_free(&comm);
  }
  for (MPI_Comm& comm : old) MPI_Comm_free(&comm);
}

TEST(Communicators, WhoseFirstCallIsNonBlockingDoNotWaitInIt) {
  MPI_Comm first{}, second{};
  MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &first);
  MPI_Comm_dup(first, &second);
  // Each rank starts only once the one before it has, and half of them in the other order.
  int token = 0;
  if (me > 0) MPI_Recv(&token, 1, MPI_INT, me - 1, 0, first, MPI_STATUS_IGNORE);
  std::array values = {1, 100};
  std::array<MPI_Request, 2> requests{};
  for (const int i : {me % 2, 1 - me % 2})
    MPI_Iallreduce(MPI_IN_PLACE, &values[i], 1, MPI_INT, MPI_SUM, i == 0 ? first : second,
                   &requests[i]);
  if (me + 1 < size) MPI_Send(&token, 1, MPI_INT, me + 1, 0, first);
  MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
  EXPECT_EQ(values, (std::array{size, 100 * size}));
  MPI_Comm_free(&second);
  MPI_Comm_free(&first);
}

}  // namespace
