// A plain MPI program for three ranks or more, run with the drop-in preloaded. The real MPI is the
// reference: a call is made by its MPI_ name and by its PMPI_ name, and must leave the same memory.
#include <gtest/gtest.h>
#include <mpi.h>
#include <sys/mman.h>

#include <algorithm>
#include <numeric>
#include <thread>
#include <utility>
#include <vector>

namespace {

using Ints = std::vector<int>;
int me = 0;
int size = 0;

Ints numbers(std::size_t count, int salt) {
  Ints values(count);
  for (std::size_t i = 0; i < count; ++i)
    values[i] = static_cast<int>((i * 7 + me * 13 + salt) % 101);
  return values;
}

/// `call` gets the function, an input and an output.
template <class Function, class Call>
testing::AssertionResult alike(Function ours, Function theirs, std::size_t room, Call call) {
  Ints in = numbers(room, 1), got = numbers(room, 2), wanted = got;
  const int code = call(ours, in.data(), got.data());
  const bool input_is_intact = in == numbers(room, 1);
  call(theirs, in.data(), wanted.data());
  if (code == MPI_SUCCESS && input_is_intact && got == wanted) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << "rank " << me << ", code " << code << ", first difference at "
         << std::ranges::mismatch(got, wanted).in1 - got.begin();
}

// The arguments may name `in` and `out`.
#define EXPECT_ALIKE(name, room, ...)                                                            \
  EXPECT_TRUE(alike(MPI_##name, PMPI_##name, room,                                               \
                    [&](auto f, [[maybe_unused]] int* in, int* out) { return f(__VA_ARGS__); })) \
      << #name

MPI_Datatype committed(MPI_Datatype type) {
  MPI_Type_commit(&type);
  return type;
}

/// A way to describe two ints, as so many elements of a type.
struct Pair {
  MPI_Datatype type;
  int count;
};

Pair pair_number(int number) {
  static const std::vector<Pair> pairs = [] {
    MPI_Datatype dense{}, strided{}, swapped{}, padded{};
    const int lengths[] = {1, 1}, backwards[] = {1, 0};
    MPI_Type_contiguous(2, MPI_INT, &dense);
    MPI_Type_vector(2, 1, 2, MPI_INT, &strided);
    MPI_Type_indexed(2, lengths, backwards, MPI_INT, &swapped);
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &padded);
    return std::vector<Pair>{{MPI_INT, 2},
                             {committed(strided), 1},
                             {committed(dense), 1},
                             {committed(swapped), 1},
                             {committed(padded), 2}};
  }();
  return pairs[number % pairs.size()];
}

/// Blocks in falling order, with gaps. Rank r's has (r + shift) % 3 times `count` elements.
struct Blocks {
  Blocks(int count, int shift) {
    for (int r = 0; r < size; ++r) {
      counts.push_back((r + shift) % 3 * count);
      places.push_back((size - 1 - r) * (2 * count + 1));
    }
  }
  Ints counts, places;
};

class Moves : public testing::TestWithParam<std::tuple<int, int>> {
 protected:
  const int pairs = std::get<0>(GetParam());
  const Pair s = pair_number(me + std::get<1>(GetParam()));
  const Pair r = pair_number(2 * me + std::get<1>(GetParam()) + 1);
  const int sn = pairs * s.count, rn = pairs * r.count;
  const std::size_t room = std::size_t{8} * (pairs + 1) * size;
  MPI_Comm world = MPI_COMM_WORLD;
};
INSTANTIATE_TEST_SUITE_P(, Moves,
                         testing::Combine(testing::Values(0, 3, 20000), testing::Range(0, 5)));

TEST_P(Moves, TakeOtherDatatypesOnEachRank) {
  const Blocks all(rn, 1), sent(sn, me), received(rn, me);
  const int own = (me + 1) % 3 * sn;
  for (const int root : {0, size - 1}) {
    EXPECT_ALIKE(Bcast, room, out, sn, s.type, root, world);
    EXPECT_ALIKE(Gather, room, in, sn, s.type, out, rn, r.type, root, world);
    EXPECT_ALIKE(Scatter, room, in, sn, s.type, out, rn, r.type, root, world);
    EXPECT_ALIKE(Gatherv, room, in, own, s.type, out, all.counts.data(), all.places.data(), r.type,
                 root, world);
    EXPECT_ALIKE(Scatterv, room, in, all.counts.data(), all.places.data(), r.type, out, own, s.type,
                 root, world);
  }
  EXPECT_ALIKE(Allgather, room, in, sn, s.type, out, rn, r.type, world);
  EXPECT_ALIKE(Allgatherv, room, in, own, s.type, out, all.counts.data(), all.places.data(), r.type,
               world);
  EXPECT_ALIKE(Alltoall, room, in, sn, s.type, out, rn, r.type, world);
  EXPECT_ALIKE(Alltoallv, room, in, sent.counts.data(), sent.places.data(), s.type, out,
               received.counts.data(), received.places.data(), r.type, world);
}

TEST_P(Moves, WorkInPlace) {
  const Blocks all(rn, 1), mutual(rn, me);
  const int own = (me + 1) % 3 * sn;
  const auto unless_root = [](int* buffer) -> void* { return me == 1 ? MPI_IN_PLACE : buffer; };
  EXPECT_ALIKE(Gather, room, unless_root(in), sn, s.type, out, rn, r.type, 1, world);
  EXPECT_ALIKE(Scatter, room, in, rn, r.type, unless_root(out), sn, s.type, 1, world);
  EXPECT_ALIKE(Gatherv, room, unless_root(in), own, s.type, out, all.counts.data(),
               all.places.data(), r.type, 1, world);
  EXPECT_ALIKE(Scatterv, room, in, all.counts.data(), all.places.data(), r.type, unless_root(out),
               own, s.type, 1, world);
  EXPECT_ALIKE(Allgather, room, MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, out, rn, r.type, world);
  EXPECT_ALIKE(Allgatherv, room, MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, out, all.counts.data(),
               all.places.data(), r.type, world);
  EXPECT_ALIKE(Alltoall, room, MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, out, rn, r.type, world);
  EXPECT_ALIKE(Alltoallv, room, MPI_IN_PLACE, nullptr, nullptr, MPI_DATATYPE_NULL, out,
               mutual.counts.data(), mutual.places.data(), r.type, world);
}

TEST(Addresses, MayBeAbsoluteOrBeforeTheBuffer) {
  int value = me;
  MPI_Aint address = 0;
  MPI_Datatype absolute{};
  MPI_Get_address(&value, &address);
  MPI_Type_create_hindexed_block(1, 1, &address, MPI_INT, &absolute);
  MPI_Bcast(MPI_BOTTOM, 1, committed(absolute), 1, MPI_COMM_WORLD);
  EXPECT_EQ(*static_cast<volatile int*>(&value), 1);

  Ints ones(size, 1), places(size), all(size), wanted(size);
  std::iota(places.begin(), places.end(), -2);
  std::iota(wanted.begin(), wanted.end(), 0);
  MPI_Allgatherv(&me, 1, MPI_INT, &all[2], ones.data(), places.data(), MPI_INT, MPI_COMM_WORLD);
  EXPECT_EQ(all, wanted);
}

TEST(Reductions, GiveWhatMpiGives) {
  MPI_Comm world = MPI_COMM_WORLD;
  for (const int n : {0, 5, 40000}) {
    const std::size_t room = std::size_t{2} * n * size + 1;
    const Ints counts = Blocks(n, 1).counts;
    for (MPI_Op op : {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_LAND, MPI_LOR, MPI_LXOR, MPI_BAND,
                      MPI_BOR, MPI_BXOR}) {
      EXPECT_ALIKE(Allreduce, room, in, out, n, MPI_UNSIGNED, op, world);
    }
    EXPECT_ALIKE(Allreduce, room, MPI_IN_PLACE, out, n, MPI_LONG, MPI_SUM, world);
    EXPECT_ALIKE(Allreduce, room, in, out, n, MPI_FLOAT, MPI_SUM, world);
    EXPECT_ALIKE(Reduce, room, in, out, n, MPI_INT, MPI_MAX, 2, world);
    EXPECT_ALIKE(Reduce, room, me == 0 ? MPI_IN_PLACE : in, out, n, MPI_INT, MPI_SUM, 0, world);
    EXPECT_ALIKE(Reduce_scatter_block, room, in, out, n, MPI_INT, MPI_SUM, world);
    EXPECT_ALIKE(Reduce_scatter, room, in, out, counts.data(), MPI_INT, MPI_SUM, world);

    // In place, only the buffer's start is defined afterwards.
    Ints got = numbers(room, 1), wanted(counts[me] + 1);
    PMPI_Reduce_scatter(got.data(), wanted.data(), counts.data(), MPI_INT, MPI_SUM, world);
    MPI_Reduce_scatter(MPI_IN_PLACE, got.data(), counts.data(), MPI_INT, MPI_SUM, world);
    EXPECT_TRUE(std::equal(wanted.begin(), wanted.end() - 1, got.begin()));
  }
}

TEST(Reductions, ThatRingletLacksGoToMpi) {
  MPI_Op first{};
  MPI_Op_create([](void* a, void* b, int* n,
                   MPI_Datatype*) { std::copy_n(static_cast<int*>(a), *n, static_cast<int*>(b)); },
                0, &first);
  EXPECT_ALIKE(Allreduce, 8, in, out, 8, MPI_INT, first, MPI_COMM_WORLD);
  EXPECT_ALIKE(Allreduce, 8, in, out, 4, MPI_2INT, MPI_MAXLOC, MPI_COMM_WORLD);
  MPI_Op_free(&first);
}

int sum_of_ranks(MPI_Comm comm) {
  int sum = -1;
  MPI_Allreduce(&me, &sum, 1, MPI_INT, MPI_SUM, comm);
  return sum;
}

int sum_of_every(int step, int from) {
  return from < size ? from + sum_of_every(step, from + step) : 0;
}

/// The normalised squared error of a sum by the drop-in, against MPI's own.
template <class Number, class Function, class... Shape>
double error_of_sum(Function ours, Function theirs, std::size_t count, Shape... shape) {
  std::vector<Number> in(count), got(count), wanted(count);
  for (std::size_t i = 0; i < count; ++i) in[i] = static_cast<Number>((i * 7919 + me * 31) % 1009);
  ours(in.data(), got.data(), shape..., MPI_COMM_WORLD);
  theirs(in.data(), wanted.data(), shape..., MPI_COMM_WORLD);
  double error = 0, norm = 1;
  for (std::size_t i = 0; i < count; ++i) {
    error += (got[i] - wanted[i]) * (got[i] - wanted[i]);
    norm += wanted[i] * wanted[i];
  }
  return error / norm;
}

TEST(Codec, RoundsLargeFloatSumsAloneAndOnlyIfAskedTo) {
  constexpr int kLarge = 16384;
  const char* setting = std::getenv("RINGLET_MPI_CODEC");
  const bool asked = setting != nullptr && std::string_view(setting) == "int8";
  const int share = kLarge / size + 1;
  const Ints shares(size, share);
  for (const double error :
       {error_of_sum<float>(MPI_Allreduce, PMPI_Allreduce, kLarge, kLarge, MPI_FLOAT, MPI_SUM),
        error_of_sum<float>(MPI_Reduce_scatter_block, PMPI_Reduce_scatter_block, share * size,
                            share, MPI_FLOAT, MPI_SUM),
        error_of_sum<float>(MPI_Reduce_scatter, PMPI_Reduce_scatter, share * size, shares.data(),
                            MPI_FLOAT, MPI_SUM)}) {
    EXPECT_EQ(error > 0, asked);
    EXPECT_LT(error, 1e-4);
  }
  for (const double error :
       {error_of_sum<float>(MPI_Allreduce, PMPI_Allreduce, kLarge, kLarge - 1, MPI_FLOAT, MPI_SUM),
        error_of_sum<float>(MPI_Allreduce, PMPI_Allreduce, kLarge, kLarge, MPI_FLOAT, MPI_MAX),
        error_of_sum<double>(MPI_Allreduce, PMPI_Allreduce, kLarge, kLarge, MPI_DOUBLE, MPI_SUM),
        error_of_sum<float>(MPI_Reduce, PMPI_Reduce, kLarge, kLarge, MPI_FLOAT, MPI_SUM, 0)}) {
    EXPECT_EQ(error, 0);
  }
}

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
    return MPI_SUCCESS;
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

TEST(Datatypes, MayBeBuiltOnFortransOrWithLargeCounts) {
  MPI_Datatype part{}, whole{};
  if (MPI_Type_create_f90_integer(9, &part) == MPI_SUCCESS) {
    MPI_Type_contiguous(2, part, &whole);
    EXPECT_ALIKE(Bcast, 10, out, 5, committed(whole), 0, MPI_COMM_WORLD);
  }
#if MPI_VERSION >= 4
  MPI_Type_contiguous_c(2, MPI_INT, &part);
  MPI_Type_dup(part, &whole);
  for (MPI_Datatype type : {part, whole})
    EXPECT_ALIKE(Bcast, 10, out, 5, committed(type), 0, MPI_COMM_WORLD);
#endif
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

TEST(Waiting, AdvancesTheProgramsOwnMessages) {
  constexpr int kCount = 4 << 20;
  Ints data(kCount, me);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Barrier(MPI_COMM_WORLD);
  // A message that is never received must not stop that.
  if (me == size - 1) MPI_Send(&me, 1, MPI_INT, 0, 1, MPI_COMM_WORLD);
  if (me == 0) MPI_Irecv(data.data(), kCount, MPI_INT, size - 1, 0, MPI_COMM_WORLD, &request);
  if (me == size - 1) MPI_Ssend(data.data(), kCount, MPI_INT, 0, 0, MPI_COMM_WORLD);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT_EQ(data.back(), me == 0 ? size - 1 : me);
  if (me == 0) MPI_Recv(data.data(), 1, MPI_INT, size - 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

TEST(Memory, FromMpiAllocMemServesCollectivesAndMessages) {
  for (const int count : {10, 300000}) {
    int* buffer = nullptr;
    ASSERT_EQ(MPI_Alloc_mem(count * sizeof(int), MPI_INFO_NULL, &buffer), MPI_SUCCESS);
    std::fill_n(buffer, count, me);
    MPI_Allreduce(MPI_IN_PLACE, buffer, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Sendrecv_replace(buffer, count, MPI_INT, (me + 1) % size, 0, MPI_ANY_SOURCE, 0,
                         MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    EXPECT_EQ(std::count(buffer, buffer + count, sum_of_every(1, 0)), count);
    EXPECT_EQ(MPI_Free_mem(buffer), MPI_SUCCESS);
  }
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
  std::string text(MPI_MAX_ERROR_STRING, '\0');
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  EXPECT_EQ(handled, 1);
  EXPECT_NE(text.find("operator max"), std::string::npos) << text.c_str();
  MPI_Errhandler_free(&handler);
  MPI_Comm_free(&comm);
}

TEST(Errors, OnOneRankEndTheCallOnAll) {
  MPI_Comm comm{};
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  Ints in(2), out(size);
  EXPECT_NE(MPI_Allgather(in.data(), me == 1 ? 2 : 1, MPI_INT, out.data(), 1, MPI_INT, comm),
            MPI_SUCCESS);
  MPI_Comm_free(&comm);
}

// A GPU's driver reserves its addresses in just this way.
TEST(Errors, NameADevicesMemory) {
  constexpr std::size_t kBytes = 8 << 20;
  MPI_Comm comm{};
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  void* const reserved = mmap(nullptr, kBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  Ints host(4);
  void* const data =
      me == 1 ? static_cast<void*>(static_cast<char*>(reserved) + kBytes / 2) : host.data();
  std::string text(MPI_MAX_ERROR_STRING, '\0');
  int length = 0;
  MPI_Error_string(MPI_Allreduce(MPI_IN_PLACE, data, 4, MPI_INT, MPI_SUM, comm), text.data(),
                   &length);
  EXPECT_NE(text.find("not in host memory"), std::string::npos) << text.c_str();
  munmap(reserved, kBytes);
  MPI_Comm_free(&comm);
}

TEST(Huge, AnElementOfOverTwoGibibytesWithGaps) {
  constexpr std::size_t kRun = (std::size_t{1} << 28) + 1;
  MPI_Comm two{};
  MPI_Comm_split(MPI_COMM_WORLD, me < 2 ? 0 : MPI_UNDEFINED, me, &two);
  if (me >= 2) return;
  MPI_Datatype gapped{};
  MPI_Type_vector(2, kRun, kRun + 1, MPI_INT, &gapped);
  Ints data(2 * kRun + 1, 7 + me);
  MPI_Bcast(data.data(), 1, committed(gapped), 0, two);
  EXPECT_EQ(data[kRun], 7 + me);
  EXPECT_EQ(std::ranges::count(data, 7), std::ssize(data) - me);
}

}  // namespace

int main(int argc, char** argv) {
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &me);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  GTEST_FLAG_SET(brief, true);
  testing::InitGoogleTest(&argc, argv);
  const int status = RUN_ALL_TESTS();
  MPI_Finalize();
  return status;
}
