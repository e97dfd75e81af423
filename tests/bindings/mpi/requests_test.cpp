// Non-blocking and persistent calls among MPI's own requests.
#include "tests/bindings/mpi/support.hpp"

namespace {

TEST(Waiting, AdvancesTheProgramsOwnMessages) {
  constexpr int kCount = 4 << 20;
  Ints data(kCount, me);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Barrier(MPI_COMM_WORLD);
  // An earlier message that nobody has received yet must not block that progress.
  if (me == size - 1) MPI_Send(&me, 1, MPI_INT, 0, 1, MPI_COMM_WORLD);
  if (me == 0) MPI_Irecv(data.data(), kCount, MPI_INT, size - 1, 0, MPI_COMM_WORLD, &request);
  if (me == size - 1) MPI_Ssend(data.data(), kCount, MPI_INT, 0, 0, MPI_COMM_WORLD);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT_EQ(data.back(), me == 0 ? size - 1 : me);
  if (me == 0) MPI_Recv(data.data(), 1, MPI_INT, size - 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/// Two sums of ours, a message around the ring, a null request and an inactive one.
class Requests : public testing::Test {
 protected:
  Requests() {
    MPI_Iallreduce(MPI_IN_PLACE, sums.data(), 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, requests.data());
    MPI_Irecv(&received, 1, MPI_INT, (me + size - 1) % size, 5, MPI_COMM_WORLD, &requests[1]);
    call_by_name("MPI_Allreduce_init", MPI_IN_PLACE, &sums[1], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD,
                 MPI_INFO_NULL, &requests[3]);
    call_by_name("MPI_Barrier_init", MPI_COMM_WORLD, MPI_INFO_NULL, &requests[4]);
    std::this_thread::sleep_for(std::chrono::milliseconds(3 * me));
    MPI_Start(&requests[3]);
    MPI_Send(&me, 1, MPI_INT, (me + 1) % size, 5, MPI_COMM_WORLD);
  }
  ~Requests() override {
    EXPECT_EQ(sums, (std::array{size, 10 * size}));
    EXPECT_EQ(received, (me + size - 1) % size);
    for (int i = 0; i < kCount; ++i) EXPECT_EQ(requests[i] == MPI_REQUEST_NULL, i < 3) << i;
    MPI_Request_free(&requests[3]);
    MPI_Request_free(&requests[4]);
  }

  /// `step` says how many requests have ended, and which, or that none is active.
  void expect_each_once(const std::function<int(int* indices)>& step) {
    Ints ended;
    for (std::array<int, kCount> indices{};;) {
      const int count = step(indices.data());
      if (count == MPI_UNDEFINED) break;
      for (int i = 0; i < count; ++i) {
        ended.push_back(indices[i]);
        EXPECT_TRUE(indices[i] != 1 || statuses[i].MPI_SOURCE == received);
      }
    }
    std::ranges::sort(ended);
    EXPECT_EQ(ended, (Ints{0, 1, 3}));
  }

  static constexpr int kCount = 5;
  std::array<int, 2> sums = {1, 10};
  int received = -1;
  int flag = 0;
  std::vector<MPI_Request> requests = std::vector<MPI_Request>(kCount, MPI_REQUEST_NULL);
  std::array<MPI_Status, kCount> statuses{};
};

TEST_F(Requests, EndInWaitall) {
  EXPECT_EQ(MPI_Waitall(kCount, requests.data(), statuses.data()), MPI_SUCCESS);
  EXPECT_EQ(statuses[1].MPI_SOURCE, received);
}

TEST_F(Requests, EndInTestallAllAtOnce) {
  const auto before = requests;
  for (; MPI_Testall(kCount, requests.data(), &flag, statuses.data()), flag == 0;)
    ASSERT_EQ(requests, before);
}

TEST_F(Requests, EndInTestAndAreLeftActiveByGetStatus) {
  for (MPI_Request& request : requests) {
    const auto before = request;
    for (flag = 0; flag == 0;) MPI_Request_get_status(request, &flag, statuses.data());
    EXPECT_EQ(request, before);
    MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
    EXPECT_NE(flag, 0);
  }
}

TEST_F(Requests, EndInWaitany) {
  expect_each_once([&](int* index) {
    MPI_Waitany(kCount, requests.data(), index, statuses.data());
    return *index == MPI_UNDEFINED ? MPI_UNDEFINED : 1;
  });
}

TEST_F(Requests, EndInTestany) {
  expect_each_once([&](int* index) {
    MPI_Testany(kCount, requests.data(), index, &flag, statuses.data());
    return flag == 0 ? 0 : *index == MPI_UNDEFINED ? MPI_UNDEFINED : 1;
  });
}

TEST_F(Requests, EndInWaitsome) {
  expect_each_once([&](int* indices) {
    MPI_Waitsome(kCount, requests.data(), &flag, indices, statuses.data());
    EXPECT_NE(flag, 0);
    return flag;
  });
}

TEST_F(Requests, EndInTestsome) {
  expect_each_once([&](int* indices) {
    MPI_Testsome(kCount, requests.data(), &flag, indices, statuses.data());
    return flag;
  });
}

TEST(NonBlocking, CallsThatHaveNotEndedAreNotTakenForEndedBesideOneThatHas) {
  for (const bool takes_some : {false, true}) {
    const Duplicate late;
    std::array values = {1, 1, 1};
    std::array<MPI_Request, 3> requests{};
    const auto start = [&](int i, MPI_Comm comm) {
      MPI_Iallreduce(MPI_IN_PLACE, &values[i], 1, MPI_INT, MPI_SUM, comm, &requests[i]);
    };
    start(2, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    if (me != 0) PMPI_Barrier(MPI_COMM_WORLD);
    for (const int i : {0, 1}) start(i, late.comm);
    if (me == 0) {
      int count = 1;
      std::array<int, 3> indices{};
      takes_some ? MPI_Waitsome(3, requests.data(), &count, indices.data(), MPI_STATUSES_IGNORE)
                 : MPI_Waitany(3, requests.data(), indices.data(), MPI_STATUS_IGNORE);
      EXPECT_EQ(std::pair(count, indices[0]), std::pair(1, 2));
      PMPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Waitall(3, requests.data(), MPI_STATUSES_IGNORE);
    EXPECT_EQ(values, (std::array{size, size, size}));
  }
}

TEST(Persistent, CallsMayStartInAnotherOrderOnEachRankAndOutlastTheirCommunicator) {
  std::array<int, 2> in{}, out{};
  std::array<MPI_Request, 2> requests{};
  {
    const Duplicate duplicate;
    for (const int i : {0, 1})
      call_by_name("MPI_Allreduce_init", &in[i], &out[i], 1, MPI_INT, MPI_SUM, duplicate.comm,
                   MPI_INFO_NULL, &requests[i]);
  }
  if (me % 2 == 1) std::swap(requests[0], requests[1]);
  for (int round = 1; round < 5; ++round) {
    in = {round, 100 * round};
    MPI_Startall(2, requests.data());
    MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
    EXPECT_EQ(out, (std::array{round * size, 100 * round * size}));
  }
  for (MPI_Request& request : requests) MPI_Request_free(&request);
}

TEST(NonBlocking, CallsAdvanceWhileARankMakesNoCallOfOurs) {
  for (const int count : {1, 1, 1, 1 << 20}) {
    Ints data(count, 1);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(MPI_IN_PLACE, data.data(), count, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    if (me == 0) PMPI_Barrier(MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (me != 0) PMPI_Barrier(MPI_COMM_WORLD);
    EXPECT_EQ(std::ranges::count(data, size), count);
  }
}

TEST(NonBlocking, CallsOutlastTheirDatatype) {
  MPI_Datatype strided{}, other{};
  MPI_Type_vector(2, 1, 2, MPI_INT, &strided);
  std::array data = {me, -1, me + 1};
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ibcast(data.data(), 1, committed(strided), 1, MPI_COMM_WORLD, &request);
  MPI_Type_free(&strided);
  MPI_Type_contiguous(2, MPI_INT, &other);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT_EQ(data, (std::array{1, -1, 2}));
  MPI_Type_free(&other);
}

}  // namespace
