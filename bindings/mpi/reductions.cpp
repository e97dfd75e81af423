// MPI's reductions. All ranks pass the same datatype and operator, so those decide what is taken.
#include <algorithm>
#include <cstring>

#include "bindings/mpi/datatypes.hpp"
#include "bindings/mpi/intercept.hpp"

namespace ringlet::mpi {
namespace {

/// For allreduce and reduce.
[[gnu::always_inline]] inline Route reduce_whole(Twin& twin, Collective collective,
                                                 const void* send, void* receive, int count,
                                                 MPI_Datatype type, MPI_Op op, int root) {
  const auto reduction = reduction_for(type, op);
  if (!reduction) return Route::reduction;
  const bool receives = collective == Collective::allreduce || twin.rank == root;
  if (count < 0 || root < 0 || root >= twin.size || (receives ? receive : send) == MPI_IN_PLACE)
    return Route::bad_argument;
  twin.communicator.run({collective, send == MPI_IN_PLACE ? receive : send, receive,
                         static_cast<std::size_t>(count), reduction->type, reduction->op, 1, root});
  return Route::taken;
}

/// With null `counts`, every block has `count` elements.
Route reduce_blocks(Twin& twin, const void* send, void* receive, int count, const int* counts,
                    MPI_Datatype type, MPI_Op op) {
  const auto reduction = reduction_for(type, op);
  if (!reduction) return Route::reduction;
  Call call = reduce_scatter(send, receive, count, reduction->type, reduction->op);
  std::size_t before = call.count * twin.rank;
  std::vector<std::size_t> listed;
  if (counts != nullptr) {
    count = *std::min_element(counts, counts + twin.size);
    listed.assign(counts, counts + twin.size);
    call = reduce_scatter_v(send, {listed}, receive, call.type, call.op);
    call.count = listed[twin.rank];
    for (int rank = 0; rank < twin.rank; ++rank) before += listed[rank];
  }
  if (count < 0 || receive == MPI_IN_PLACE) return Route::bad_argument;
  // In place, MPI wants the result at the buffer's start, and Ringlet leaves it where its block is.
  const bool in_place = send == MPI_IN_PLACE || send == receive;
  if (in_place) {
    call.input = receive;
    call.output = static_cast<std::byte*>(receive) + before * size_of(call.type);
  }
  twin.communicator.run(call);
  if (in_place && call.count > 0)
    std::memmove(receive, call.output, call.count * size_of(call.type));
  return Route::taken;
}

}  // namespace
}  // namespace ringlet::mpi

using ringlet::Collective;
using namespace ringlet::mpi;

extern "C" {

int MPI_Barrier(MPI_Comm comm) {
  const auto take = [](Twin& twin) {
    twin.communicator.run(ringlet::barrier());
    return Route::taken;
  };
  return intercept(Collective::barrier, comm, take, [&] { return PMPI_Barrier(comm); });
}

int MPI_Allreduce(const void* send, void* receive, int count, MPI_Datatype type, MPI_Op op,
                  MPI_Comm comm) {
  return intercept(
      Collective::allreduce, comm,
      [&](Twin& twin) {
        return reduce_whole(twin, Collective::allreduce, send, receive, count, type, op, 0);
      },
      [&] { return PMPI_Allreduce(send, receive, count, type, op, comm); });
}

int MPI_Reduce(const void* send, void* receive, int count, MPI_Datatype type, MPI_Op op, int root,
               MPI_Comm comm) {
  return intercept(
      Collective::reduce, comm,
      [&](Twin& twin) {
        return reduce_whole(twin, Collective::reduce, send, receive, count, type, op, root);
      },
      [&] { return PMPI_Reduce(send, receive, count, type, op, root, comm); });
}

int MPI_Reduce_scatter_block(const void* send, void* receive, int count, MPI_Datatype type,
                             MPI_Op op, MPI_Comm comm) {
  return intercept(
      Collective::reduce_scatter, comm,
      [&](Twin& twin) { return reduce_blocks(twin, send, receive, count, nullptr, type, op); },
      [&] { return PMPI_Reduce_scatter_block(send, receive, count, type, op, comm); });
}

int MPI_Reduce_scatter(const void* send, void* receive, const int counts[], MPI_Datatype type,
                       MPI_Op op, MPI_Comm comm) {
  return intercept(
      Collective::reduce_scatter_v, comm,
      [&](Twin& twin) { return reduce_blocks(twin, send, receive, -1, counts, type, op); },
      [&] { return PMPI_Reduce_scatter(send, receive, counts, type, op, comm); });
}

}  // extern "C"
