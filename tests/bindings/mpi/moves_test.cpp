// The collectives that only move data.
#include "tests/bindings/mpi/support.hpp"

namespace {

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
    EXPECT_ALIKE(Gatherv, room, in, own, s.type, out, all.counts, all.places, r.type, root, world);
    EXPECT_ALIKE(Scatterv, room, in, all.counts, all.places, r.type, out, own, s.type, root, world);
  }
  EXPECT_ALIKE(Allgather, room, in, sn, s.type, out, rn, r.type, world);
  EXPECT_ALIKE(Allgatherv, room, in, own, s.type, out, all.counts, all.places, r.type, world);
  EXPECT_ALIKE(Alltoall, room, in, sn, s.type, out, rn, r.type, world);
  EXPECT_ALIKE(Alltoallv, room, in, sent.counts, sent.places, s.type, out, received.counts,
               received.places, r.type, world);
}

TEST_P(Moves, WorkInPlace) {
  const Blocks all(rn, 1), mutual(rn, me);
  const int own = (me + 1) % 3 * sn;
  const auto unless_root = [](int* buffer) -> void* { return me == 1 ? MPI_IN_PLACE : buffer; };
  EXPECT_ALIKE(Gather, room, unless_root(in), sn, s.type, out, rn, r.type, 1, world);
  EXPECT_ALIKE(Scatter, room, in, rn, r.type, unless_root(out), sn, s.type, 1, world);
  EXPECT_ALIKE(Gatherv, room, unless_root(in), own, s.type, out, all.counts, all.places, r.type, 1,
               world);
  EXPECT_ALIKE(Scatterv, room, in, all.counts, all.places, r.type, unless_root(out), own, s.type, 1,
               world);
  EXPECT_ALIKE(Allgather, room, MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, out, rn, r.type, world);
  EXPECT_ALIKE(Allgatherv, room, MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, out, all.counts, all.places,
               r.type, world);
  EXPECT_ALIKE(Alltoall, room, MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, out, rn, r.type, world);
  EXPECT_ALIKE(Alltoallv, room, MPI_IN_PLACE, nullptr, nullptr, MPI_DATATYPE_NULL, out,
               mutual.counts, mutual.places, r.type, world);
}

TEST_P(Moves, TakeADatatypeForEachBlock) {
  std::vector<MPI_Datatype> sent, received;
  Ints sent_counts, received_counts, places;
  for (int other = 0; other < size; ++other) {
    const Pair from = pair_number(me + 2 * other), to = pair_number(3 * me + other + sn);
    const int count = (me + other) % 3 == 0 ? 0 : pairs;
    sent.push_back(from.type);
    received.push_back(to.type);
    sent_counts.push_back(count * from.count);
    received_counts.push_back(count * to.count);
    places.push_back((size - 1 - other) * (4 * pairs + 1) * static_cast<int>(sizeof(int)));
  }
  EXPECT_ALIKE(Alltoallw, room, in, sent_counts, places, sent.data(), out, received_counts, places,
               received.data(), world);
  const std::vector<MPI_Datatype> ints(size, MPI_INT);
  EXPECT_ALIKE(Alltoallw, room, MPI_IN_PLACE, nullptr, nullptr, nullptr, out, Ints(size, pairs),
               places, ints.data(), world);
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
