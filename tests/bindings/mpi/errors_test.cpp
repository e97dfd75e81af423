// Calls that fail, and buffers that the CPU cannot read.
#include <sys/mman.h>

#include <csignal>

#include "tests/bindings/mpi/support.hpp"

namespace {

testing::AssertionResult says(int code, const std::string& words) {
  return testing::AssertionResult(text_of(code).find(words) != std::string::npos) << text_of(code);
}

int handled = 0;
void count_error(MPI_Comm* /*comm*/, int* /*code*/, ...) { ++handled; }

TEST(Errors, ReachTheCommunicatorsHandler) {
  MPI_Comm comm{};
  MPI_Errhandler handler{};
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_create_errhandler(count_error, &handler);
  MPI_Comm_set_errhandler(comm, handler);

  Ints data(10);
#ifdef OPEN_MPI  // MPICH may be built to check no arguments.
  int kind = 0;
  MPI_Error_class(MPI_Bcast(data.data(), 1, MPI_INT, size, comm), &kind);
  EXPECT_EQ(kind, MPI_ERR_ROOT);
  EXPECT_EQ(std::exchange(handled, 0), 1);
#endif

  // MPI itself would return wrong data.
  const int code =
      MPI_Allreduce(MPI_IN_PLACE, data.data(), 10, MPI_INT, me == 0 ? MPI_MAX : MPI_SUM, comm);
  EXPECT_EQ(handled, 1);
  EXPECT_TRUE(says(code, "operator max"));
  MPI_Errhandler_free(&handler);
  MPI_Comm_free(&comm);
}

TEST(Errors, OnOneRankEndTheCallOnAll) {
  const Duplicate duplicate;
  Ints in(2), out(size);
  MPI_Barrier(duplicate.comm);
  EXPECT_NE(
      MPI_Allgather(in.data(), me == 1 ? 2 : 1, MPI_INT, out.data(), 1, MPI_INT, duplicate.comm),
      MPI_SUCCESS);
}

TEST(Errors, OnOneRankEndAlsoACommunicatorsFirstCall) {
  const Duplicate duplicate;
  Ints in(2), out(size);
  EXPECT_NE(
      MPI_Allgather(in.data(), me == 1 ? 2 : 1, MPI_INT, out.data(), 1, MPI_INT, duplicate.comm),
      MPI_SUCCESS);
}

TEST(Errors, SayThatReceiveBlocksOverlap) {
  const Duplicate duplicate;
  Ints in(2), out(size + 1), counts(size, 2), places(size);
  std::iota(places.begin(), places.end(), 0);
  EXPECT_TRUE(says(MPI_Allgatherv(in.data(), 2, MPI_INT, out.data(), counts.data(), places.data(),
                                  MPI_INT, duplicate.comm),
                   "receive blocks overlap"));
}

TEST(Errors, OfANonBlockingCallAreInItsStatus) {
  const Duplicate failing;
  std::array values = {1, 1};
  std::array<MPI_Request, 2> requests{};
  std::array<MPI_Status, 2> statuses{};
  MPI_Iallreduce(MPI_IN_PLACE, values.data(), 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, requests.data());
  const int code = MPI_Iallreduce(MPI_IN_PLACE, &values[1], 1, MPI_INT, me == 0 ? MPI_MAX : MPI_SUM,
                                  failing.comm, &requests[1]);
  if (code != MPI_SUCCESS) requests[1] = MPI_REQUEST_NULL;  // The mismatch was found already.
  EXPECT_EQ(MPI_Waitall(2, requests.data(), statuses.data()),
            code == MPI_SUCCESS ? MPI_ERR_IN_STATUS : MPI_SUCCESS);
  EXPECT_TRUE(says(code == MPI_SUCCESS ? statuses[1].MPI_ERROR : code, "operator max"));
  EXPECT_EQ(values[0], size);
  EXPECT_EQ(sum_of_ranks(Duplicate().comm), sum_of_every(1, 0));
}

TEST(Revoking, EndsTheCallsOfTheOtherRanksAsInMpi) {
#ifdef MPIX_ERR_REVOKED
  const Duplicate duplicate;
  MPI_Barrier(duplicate.comm);
  if (me == 0) MPIX_Comm_revoke(duplicate.comm);
  int kind = 0;
  MPI_Error_class(MPI_Barrier(duplicate.comm), &kind);
  EXPECT_EQ(kind, MPIX_ERR_REVOKED);
#else
  GTEST_SKIP() << "this MPI cannot revoke";
#endif
}

/// Simulates device memory with inaccessible pages, which is how a GPU's driver reserves addresses.
/// A fault on them makes them accessible, which stands in for an MPI that supports the device.
class Devices : public testing::Test {
 protected:
  static constexpr std::size_t kBytes = 4 << 20;
  static inline char* next_place = reinterpret_cast<char*>(std::uintptr_t{0x1234} << 32);
  static inline int* memory = nullptr;

  Devices() {
    struct sigaction action {};
    action.sa_handler = [](int) { mprotect(memory, kBytes, PROT_READ | PROT_WRITE); };
    sigaction(SIGSEGV, &action, &before_);
  }
  ~Devices() override { sigaction(SIGSEGV, &before_, nullptr); }

  /// Only rank 1's buffer is on the device.
  static void expect_sum(Function::Form form, MPI_Comm comm) {
    memory = static_cast<int*>(mmap(next_place += kBytes, kBytes, PROT_READ | PROT_WRITE,
                                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    *memory = me;
    if (me == 1) mprotect(memory, kBytes, PROT_NONE);
    EXPECT_EQ((Function{"Allreduce", form}(MPI_IN_PLACE, memory, 1, MPI_INT, MPI_SUM, comm)),
              MPI_SUCCESS);
    EXPECT_EQ(*memory, sum_of_every(1, 0));
    munmap(memory, kBytes);
  }

 private:
  struct sigaction before_ {};
};

TEST_F(Devices, OnOneRankGiveTheRightSumInAnyCall) {
  for (const bool is_first : {true, false}) {
    const Duplicate duplicate;
    if (!is_first) MPI_Barrier(duplicate.comm);
    for (const auto form : {Function::blocking, Function::non_blocking, Function::persistent})
      expect_sum(form, duplicate.comm);
    EXPECT_EQ(sum_of_ranks(duplicate.comm), sum_of_every(1, 0));
  }
}

}  // namespace
