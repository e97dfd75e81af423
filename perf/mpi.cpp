#include "perf/mpi.hpp"

#include <mpi.h>

#include <climits>
#include <cstring>

namespace perf::mpi {
namespace {

using ringlet::Call;

MPI_Datatype to_mpi(ringlet::DataType type) {
  using enum ringlet::DataType;
  switch (type) {
    case i8: return MPI_INT8_T;
    case u8: return MPI_UINT8_T;
    case i16: return MPI_INT16_T;
    case u16: return MPI_UINT16_T;
    case i32: return MPI_INT32_T;
    case u32: return MPI_UINT32_T;
    case i64: return MPI_INT64_T;
    case u64: return MPI_UINT64_T;
    case f32: return MPI_FLOAT;
    case f64: return MPI_DOUBLE;
    case c64: return MPI_C_FLOAT_COMPLEX;
    case c128: return MPI_C_DOUBLE_COMPLEX;
    case byte: return MPI_BYTE;
    case boolean: return MPI_C_BOOL;
    default: return MPI_UINT16_T;  // Good for moving 16-bit floats.
  }
}

/// MPI_OP_NULL where MPI does not define the operator on the type.
MPI_Op to_mpi(ringlet::Op op, ringlet::DataType type) {
  using enum ringlet::Op;
  using ringlet::DataType;
  const bool logical = op == logical_and || op == logical_or || op == logical_xor;
  if (type == DataType::f16 || type == DataType::bf16) return MPI_OP_NULL;
  if (type == DataType::boolean && !logical) return MPI_OP_NULL;
  if (type >= DataType::f32 && op > max) return MPI_OP_NULL;
  switch (op) {
    case sum: return MPI_SUM;
    case product: return MPI_PROD;
    case min: return MPI_MIN;
    case max: return MPI_MAX;
    case logical_and: return MPI_LAND;
    case logical_or: return MPI_LOR;
    case logical_xor: return MPI_LXOR;
    case bit_and: return MPI_BAND;
    case bit_or: return MPI_BOR;
    case bit_xor: return MPI_BXOR;
    default: return MPI_OP_NULL;
  }
}

/// Empty where MPI has no such call.
Repeat translate(const Call& call, bool in_place) {
  MPI_Comm world = MPI_COMM_WORLD;
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(world, &rank);
  MPI_Comm_size(world, &ranks);
  const int next = (rank + 1) % ranks;
  const int previous = (rank + ranks - 1) % ranks;
  const int root = call.root;

  MPI_Datatype type = to_mpi(call.type);
  MPI_Op op = to_mpi(call.op, call.type);
  const ringlet::Layout layout =
      call.input_layout.counts.empty() ? call.output_layout : call.input_layout;
  const std::vector<int> counts(layout.counts.begin(), layout.counts.end());
  const std::vector<int> offsets(layout.offsets.begin(), layout.offsets.end());
  const int n = counts.empty() ? static_cast<int>(call.count) : counts[rank];

  // In place, MPI wants a marker for one buffer: on all ranks, or on the root alone.
  void* out = call.output;
  const void* in = in_place ? MPI_IN_PLACE : call.input;
  const void* in_to_root = rank == root ? in : call.input;
  void* out_from_root = rank == root && in_place ? MPI_IN_PLACE : out;

  using enum ringlet::Collective;
  switch (call.collective) {
    case barrier: return repeating([=] { MPI_Barrier(world); });
    case allreduce: return repeating([=] { MPI_Allreduce(in, out, n, type, op, world); });
    case reduce: return repeating([=] { MPI_Reduce(in_to_root, out, n, type, op, root, world); });
    case broadcast:
      return repeating([=, bytes = call.count * size_of(call.type)] {
        if (rank == root && !in_place && bytes > 0) std::memcpy(out, in, bytes);
        MPI_Bcast(out, n, type, root, world);
      });
    case all_gather: return repeating([=] { MPI_Allgather(in, n, type, out, n, type, world); });
    case all_gather_v:
      return repeating(
          [=] { MPI_Allgatherv(in, n, type, out, counts.data(), offsets.data(), type, world); });
    case reduce_scatter:
      if (in_place) return {};  // MPI's result would lie in the first block, not the rank's own.
      return repeating([=] { MPI_Reduce_scatter_block(in, out, n, type, op, world); });
    case reduce_scatter_v:
      if (in_place) return {};
      return repeating([=] { MPI_Reduce_scatter(in, out, counts.data(), type, op, world); });
    case all_to_all: return repeating([=] { MPI_Alltoall(in, n, type, out, n, type, world); });
    case all_to_all_v:
      return repeating([=] {
        MPI_Alltoallv(in, counts.data(), offsets.data(), type, out, counts.data(), offsets.data(),
                      type, world);
      });
    case gather:
      return repeating([=] { MPI_Gather(in_to_root, n, type, out, n, type, root, world); });
    case gather_v:
      return repeating([=] {
        MPI_Gatherv(in_to_root, n, type, out, counts.data(), offsets.data(), type, root, world);
      });
    case scatter:
      return repeating(
          [=] { MPI_Scatter(call.input, n, type, out_from_root, n, type, root, world); });
    case scatter_v:
      return repeating([=] {
        MPI_Scatterv(call.input, counts.data(), offsets.data(), type, out_from_root, n, type, root,
                     world);
      });
    default:
      if (in_place) {
        return repeating([=] {
          MPI_Sendrecv_replace(out, n, type, next, 0, previous, 0, world, MPI_STATUS_IGNORE);
        });
      }
      return repeating([=] {
        MPI_Sendrecv(in, n, type, next, 0, out, n, type, previous, 0, world, MPI_STATUS_IGNORE);
      });
  }
}

void keep_largest(std::span<double> values) {
  MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_DOUBLE, MPI_MAX,
                MPI_COMM_WORLD);
}

}  // namespace

ringlet::Communicator init() {
  int rank = 0;
  int size = 0;
  MPI_Init(nullptr, nullptr);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  return ringlet::init(rank, size, [](const void* mine, void* all, std::size_t bytes) {
    const int count = static_cast<int>(bytes);
    MPI_Allgather(mine, count, MPI_BYTE, all, count, MPI_BYTE, MPI_COMM_WORLD);
  });
}

void finalize() { MPI_Finalize(); }

std::string version() {
  char text[MPI_MAX_LIBRARY_VERSION_STRING] = {};
  int length = 0;
  MPI_Get_library_version(text, &length);
  return {text, std::strcspn(text, ",\n")};
}

std::optional<Contender> contender(const Case& what, const Workload& workload) {
  if (workload.count() > INT_MAX) return {};
  if (reduces(what.collective) && to_mpi(what.op, what.type) == MPI_OP_NULL) return {};
  const std::vector<Call> calls = workload.calls();
  Call call = calls.front();
  call.output = calls.back().output;  // Joins a send and its receive.
  Repeat repeat = translate(call, what.in_place);
  if (!repeat) return {};
  return Contender{std::move(repeat), keep_largest};
}

}  // namespace perf::mpi
