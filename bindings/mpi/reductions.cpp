// MPI's reductions. All ranks pass the same datatype and operator, so those decide what is taken.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "bindings/mpi/codec.hpp"
#include "bindings/mpi/datatypes.hpp"
#include "bindings/mpi/intercept.hpp"

namespace ringlet::mpi {
namespace {

/// For allreduce and reduce.
[[gnu::always_inline]] inline Route reduce_whole(MpiCommState& state, Collective collective,
                                                 const void* send, void* receive, int count,
                                                 MPI_Datatype type, MPI_Op op, int root) {
  const auto reduction = reduction_for(type, op);
  if (!reduction) return Route::reduction;
  const bool receives = collective == Collective::allreduce || state.rank == root;
  if (count < 0 || root < 0 || root >= state.size || (receives ? receive : send) == MPI_IN_PLACE)
    return Route::bad_argument;
  Call call{collective,
            send == MPI_IN_PLACE ? receive : send,
            receive,
            static_cast<std::size_t>(count),
            reduction->type,
            reduction->op,
            1,
            root};
  call.codec = codec_for(call, call.count);
  state.communicator.run(call);
  return Route::taken;
}

/// In place, MPI wants the result at the buffer's start, and Ringlet leaves it where its block is.
void scatter_sums(MpiCommState& state, Call call, std::size_t before, std::size_t own) {
  void* const start = call.output;
  const bool in_place = call.input == MPI_IN_PLACE || call.input == start;
  if (in_place) {
    call.input = start;
    call.output = static_cast<std::byte*>(start) + before * size_of(call.type);
  }
  const auto counts = call.input_layout.counts;
  call.codec =
      codec_for(call, std::accumulate(counts.begin(), counts.end(), call.count * state.size));
  state.communicator.run(call);
  if (in_place && own > 0) std::memmove(start, call.output, own * size_of(call.type));
}

Route reduce_equal_blocks(MpiCommState& state, const void* send, void* receive, int count,
                          MPI_Datatype type, MPI_Op op) {
  const auto reduction = reduction_for(type, op);
  if (!reduction) return Route::reduction;
  if (count < 0 || receive == MPI_IN_PLACE) return Route::bad_argument;
  const std::size_t own = count;
  scatter_sums(state, reduce_scatter(send, receive, own, reduction->type, reduction->op),
               own * state.rank, own);
  return Route::taken;
}

Route reduce_listed_blocks(MpiCommState& state, const void* send, void* receive, const int* counts,
                           MPI_Datatype type, MPI_Op op) {
  const auto reduction = reduction_for(type, op);
  if (!reduction) return Route::reduction;
  if (counts == nullptr || *std::min_element(counts, counts + state.size) < 0 ||
      receive == MPI_IN_PLACE)
    return Route::bad_argument;
  const std::vector<std::size_t> listed(counts, counts + state.size);
  scatter_sums(state, reduce_scatter_v(send, {listed}, receive, reduction->type, reduction->op),
               std::accumulate(counts, counts + state.rank, std::size_t{0}), listed[state.rank]);
  return Route::taken;
}

}  // namespace
}  // namespace ringlet::mpi

using ringlet::Collective;
using namespace ringlet::mpi;

extern "C" {

int MPI_Barrier(MPI_Comm comm) {
  const auto take = [](MpiCommState& state) {
    state.communicator.run(ringlet::barrier());
    return Route::taken;
  };
  return intercept(Collective::barrier, comm, take, [&] { return PMPI_Barrier(comm); });
}

int MPI_Allreduce(const void* send, void* receive, int count, MPI_Datatype type, MPI_Op op,
                  MPI_Comm comm) {
  return intercept(
      Collective::allreduce, comm,
      [&](MpiCommState& state) {
        return reduce_whole(state, Collective::allreduce, send, receive, count, type, op, 0);
      },
      [&] { return PMPI_Allreduce(send, receive, count, type, op, comm); });
}

int MPI_Reduce(const void* send, void* receive, int count, MPI_Datatype type, MPI_Op op, int root,
               MPI_Comm comm) {
  return intercept(
      Collective::reduce, comm,
      [&](MpiCommState& state) {
        return reduce_whole(state, Collective::reduce, send, receive, count, type, op, root);
      },
      [&] { return PMPI_Reduce(send, receive, count, type, op, root, comm); });
}

int MPI_Reduce_scatter_block(const void* send, void* receive, int count, MPI_Datatype type,
                             MPI_Op op, MPI_Comm comm) {
  return intercept(
      Collective::reduce_scatter, comm,
      [&](MpiCommState& state) {
        return reduce_equal_blocks(state, send, receive, count, type, op);
      },
      [&] { return PMPI_Reduce_scatter_block(send, receive, count, type, op, comm); });
}

int MPI_Reduce_scatter(const void* send, void* receive, const int counts[], MPI_Datatype type,
                       MPI_Op op, MPI_Comm comm) {
  return intercept(
      Collective::reduce_scatter_v, comm,
      [&](MpiCommState& state) {
        return reduce_listed_blocks(state, send, receive, counts, type, op);
      },
      [&] { return PMPI_Reduce_scatter(send, receive, counts, type, op, comm); });
}

}  // extern "C"
