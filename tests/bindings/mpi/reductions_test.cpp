// The collectives that combine values.
#include "tests/bindings/mpi/support.hpp"

namespace {

TEST(Reductions, GiveWhatMpiGives) {
  MPI_Comm world = MPI_COMM_WORLD;
  for (const int n : {0, 5, 40000}) {
    const std::size_t room = std::size_t{2} * n * size + 1;
    const Ints counts = Blocks(n, 1).counts;
    Ints unused(room);
    for (MPI_Op op : {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_LAND, MPI_LOR, MPI_LXOR, MPI_BAND,
                      MPI_BOR, MPI_BXOR}) {
      EXPECT_ALIKE(Allreduce, room, in, out, n, MPI_UNSIGNED, op, world);
    }
    EXPECT_ALIKE(Allreduce, room, MPI_IN_PLACE, out, n, MPI_LONG, MPI_SUM, world);
    EXPECT_ALIKE(Allreduce, room, in, out, n, MPI_FLOAT, MPI_SUM, world);
    EXPECT_ALIKE(Reduce, room, in, out, n, MPI_INT, MPI_MAX, 2, world);
    EXPECT_ALIKE(Reduce, room, me == 0 ? MPI_IN_PLACE : in, out, n, MPI_INT, MPI_SUM, 0, world);
    EXPECT_ALIKE(Reduce_scatter_block, room, in, out, n, MPI_INT, MPI_SUM, world);
    EXPECT_ALIKE(Reduce_scatter, room, in, out, counts, MPI_INT, MPI_SUM, world);
    EXPECT_ALIKE(Scan, room, in, out, n, MPI_INT, MPI_SUM, world);
    EXPECT_ALIKE(Scan, room, MPI_IN_PLACE, out, n, MPI_LONG, MPI_MAX, world);
    EXPECT_ALIKE(Exscan, room, in, me == 0 ? unused.data() : out, n, MPI_INT, MPI_BXOR, world);
    EXPECT_ALIKE(Exscan, room, MPI_IN_PLACE, out, n, MPI_INT, MPI_SUM, world);
  }
}

TEST(Reductions, ThatScatterInPlaceLeaveTheRestOfTheBufferAlone) {
  for (const int n : {2, 40000}) {
    const Ints listed = Blocks(n, 1).counts, even(size, n);
    for (const Ints* counts : {&listed, &even}) {
      const Ints before = numbers(std::size_t{2} * n * size, 1);
      Ints wanted = before;
      PMPI_Reduce_scatter(before.data(), wanted.data(), counts->data(), MPI_INT, MPI_SUM,
                          MPI_COMM_WORLD);
      for (const auto form : {Function::blocking, Function::non_blocking, Function::persistent}) {
        Ints got = before;
        if (counts == &even) {
          Function{"Reduce_scatter_block", form}(MPI_IN_PLACE, got.data(), n, MPI_INT, MPI_SUM,
                                                 MPI_COMM_WORLD);
        } else {
          Function{"Reduce_scatter", form}(MPI_IN_PLACE, got.data(), listed, MPI_INT, MPI_SUM,
                                           MPI_COMM_WORLD);
        }
        EXPECT_TRUE(got == wanted) << n << " in form " << form;
      }
    }
  }
}

/// Null where this MPI has none.
MPI_Datatype half_type() {
#ifdef MPIX_C_FLOAT16
  return MPIX_C_FLOAT16;
#elif defined(OPEN_MPI)
  void* const found = dlsym(RTLD_DEFAULT, "ompi_mpi_short_float");
  return found != nullptr ? static_cast<MPI_Datatype>(found) : MPI_DATATYPE_NULL;
#else
  return MPI_DATATYPE_NULL;
#endif
}

// Rank 0 has 2048 or 256, and two others have 1. Added one by one in 16 bits, the ones are lost.
TEST(Reductions, OfSixteenBitFloatsAreRoundedOnce) {
  const auto expect_sum = [](MPI_Datatype type, std::uint16_t large, std::uint16_t one) {
    if (type == MPI_DATATYPE_NULL) return;
    std::uint16_t value = me == 0 ? large : me <= 2 ? one : 0;
    EXPECT_EQ(MPI_Allreduce(MPI_IN_PLACE, &value, 1, type, MPI_SUM, MPI_COMM_WORLD), MPI_SUCCESS);
    EXPECT_EQ(value, large + 1);
  };
  expect_sum(half_type(), 0x6800, 0x3c00);
#ifdef MPIX_BFLOAT16
  expect_sum(MPIX_BFLOAT16, 0x4380, 0x3f80);
#endif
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

}  // namespace
