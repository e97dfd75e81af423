// The names that libringlet_mpi.so exports.
#include "bindings/mpi/loader/loader.hpp"

using ringlet::mpi::Word;

#define EXPORT(symbol)                                                                          \
  extern "C" int symbol(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, \
                        Word j, Word k, Word l) {                                               \
    static const ringlet::mpi::Entry entry = ringlet::mpi::entry_for(#symbol);                  \
    ringlet::mpi::Words words = {a, b, c, d, e, f, g, h, i, j, k, l};                           \
    return entry.serve(entry, words);                                                           \
  }

// In C, in mpif.h and `use mpi`, and in `use mpi_f08`.
#define FUNCTION(Name, name) EXPORT(MPI##Name) EXPORT(mpi##name##_) EXPORT(mpi##name##_f08_)

#define COLLECTIVE(Name, name)             \
  FUNCTION(_##Name, _##name)               \
  FUNCTION(_I##name, _i##name)             \
  FUNCTION(_##Name##_init, _##name##_init) \
  FUNCTION(X_##Name##_init, x_##name##_init)

#define WITH_COUNTS(Name, name) \
  COLLECTIVE(Name, name)        \
  EXPORT(MPI_##Name##_c) EXPORT(MPI_I##name##_c) EXPORT(MPI_##Name##_init_c)

COLLECTIVE(Barrier, barrier)
WITH_COUNTS(Bcast, bcast)
WITH_COUNTS(Allgather, allgather)
WITH_COUNTS(Allgatherv, allgatherv)
WITH_COUNTS(Gather, gather)
WITH_COUNTS(Gatherv, gatherv)
WITH_COUNTS(Scatter, scatter)
WITH_COUNTS(Scatterv, scatterv)
WITH_COUNTS(Alltoall, alltoall)
WITH_COUNTS(Alltoallv, alltoallv)
WITH_COUNTS(Alltoallw, alltoallw)
WITH_COUNTS(Allreduce, allreduce)
WITH_COUNTS(Reduce, reduce)
WITH_COUNTS(Reduce_scatter, reduce_scatter)
WITH_COUNTS(Reduce_scatter_block, reduce_scatter_block)
WITH_COUNTS(Scan, scan)
WITH_COUNTS(Exscan, exscan)

FUNCTION(_Wait, _wait)
FUNCTION(_Waitall, _waitall)
FUNCTION(_Waitany, _waitany)
FUNCTION(_Waitsome, _waitsome)
FUNCTION(_Test, _test)
FUNCTION(_Testall, _testall)
FUNCTION(_Testany, _testany)
FUNCTION(_Testsome, _testsome)
FUNCTION(_Request_get_status, _request_get_status)
FUNCTION(_Request_get_status_all, _request_get_status_all)
FUNCTION(_Request_get_status_any, _request_get_status_any)
FUNCTION(_Request_get_status_some, _request_get_status_some)
FUNCTION(_Start, _start)
FUNCTION(_Startall, _startall)
FUNCTION(_Request_free, _request_free)

FUNCTION(_Init, _init)
FUNCTION(_Init_thread, _init_thread)
FUNCTION(_Finalize, _finalize)
FUNCTION(_Comm_dup, _comm_dup)
FUNCTION(_Comm_dup_with_info, _comm_dup_with_info)
FUNCTION(_Comm_create, _comm_create)
FUNCTION(_Comm_split, _comm_split)
FUNCTION(_Comm_split_type, _comm_split_type)
FUNCTION(_Cart_create, _cart_create)
FUNCTION(_Cart_sub, _cart_sub)
FUNCTION(_Graph_create, _graph_create)
FUNCTION(_Dist_graph_create, _dist_graph_create)
FUNCTION(_Dist_graph_create_adjacent, _dist_graph_create_adjacent)
FUNCTION(_Comm_free, _comm_free)
FUNCTION(_Comm_disconnect, _comm_disconnect)
FUNCTION(X_Comm_revoke, x_comm_revoke)
EXPORT(MPI_Alloc_mem)
EXPORT(MPI_Free_mem)
