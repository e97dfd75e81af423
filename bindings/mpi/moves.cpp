// MPI's collectives that only move data. All of them are taken, whatever the datatypes.
#include "bindings/mpi/buffer.hpp"
#include "bindings/mpi/intercept.hpp"

namespace ringlet::mpi {
namespace {

bool is_root(const MpiCommState& state, int root) { return root >= 0 && root < state.size; }

void expect_equal(std::size_t sent, std::size_t received) {
  if (sent == received) return;
  throw Error(ErrorCode::invalid_argument, "this rank sends itself " + std::to_string(sent) +
                                               " bytes but expects " + std::to_string(received));
}

/// The commonest case needs no Buffer: both sides pass one count of one predefined type.
[[gnu::always_inline]] inline bool run_plain(MpiCommState& state, Collective collective,
                                             const Argument& from, const Argument& to,
                                             int root = 0) {
  if (from.type != to.type || from.count != to.count || from.count < 0 || from.counts != nullptr ||
      to.counts != nullptr || from.address == MPI_IN_PLACE || to.address == MPI_IN_PLACE ||
      !is_root(state, root)) {
    return false;
  }
  const std::size_t size = predefined_size(from.type);
  if (size == 0) return false;
  state.communicator.run({.collective = collective,
                          .input = from.address,
                          .output = const_cast<void*>(to.address),
                          .count = from.count * size,
                          .root = root});
  return true;
}

Route broadcast(MpiCommState& state, const Argument& argument, int root) {
  if (!argument.valid() || !is_root(state, root)) return Route::bad_argument;
  const Buffer buffer(argument);
  if (state.rank == root) buffer.load();
  state.communicator.run(
      ringlet::broadcast(buffer.data(), buffer.data(), buffer.bytes_in(0), DataType::byte, root));
  if (state.rank != root) buffer.store();
  return Route::taken;
}

/// For gather, all-gather and scatter, between this rank's `own` block and `all` blocks. Only the
/// root has those, or every rank if there is no root.
Route exchange_block(MpiCommState& state, Collective collective, Argument own, Argument all,
                     std::optional<int> root) {
  const bool has_all = root.value_or(state.rank) == state.rank;
  const bool in_place = has_all && own.address == MPI_IN_PLACE;
  if (in_place) own = {};
  if (!has_all) all = {};
  all.blocks = state.size;
  if (!own.valid() || !all.valid() || !is_root(state, root.value_or(0))) return Route::bad_argument;

  const Buffer one(own);
  const Buffer many(all);
  std::byte* block = in_place ? many.block(state.rank) : one.data();
  Call call{.collective = collective,
            .count = in_place ? many.bytes_in(state.rank) : one.bytes_in(0),
            .root = root.value_or(0)};
  if (has_all) expect_equal(call.count, many.bytes_in(state.rank));
  const bool scatters = collective == Collective::scatter || collective == Collective::scatter_v;
  call.input = scatters ? many.data() : block;
  call.output = scatters ? block : many.data();
  call.input_layout = call.output_layout = many.layout();

  scatters ? many.load() : in_place ? many.load(state.rank) : one.load();
  state.communicator.run(call);
  scatters ? one.store() : many.store();
  return Route::taken;
}

Route exchange_all(MpiCommState& state, Collective collective, Argument sent, Argument received) {
  const bool in_place = sent.address == MPI_IN_PLACE;
  if (in_place) sent = {};
  sent.blocks = received.blocks = state.size;
  if (!sent.valid() || !received.valid()) return Route::bad_argument;

  const Buffer to(received);
  const Buffer apart(sent);
  const Buffer& from = in_place ? to : apart;
  expect_equal(from.bytes_in(state.rank), to.bytes_in(state.rank));
  from.load();
  state.communicator.run({.collective = collective,
                          .input = from.data(),
                          .output = to.data(),
                          .count = to.bytes_in(0),
                          .input_layout = from.layout(),
                          .output_layout = to.layout()});
  to.store();
  return Route::taken;
}

template <class PassOn>
int intercept_block(Collective collective, const Argument& own, const Argument& all,
                    std::optional<int> root, MPI_Comm comm, PassOn pass_on) {
  return intercept(
      collective, comm,
      [&](MpiCommState& state) {
        if (!root && run_plain(state, collective, own, all)) return Route::taken;
        return exchange_block(state, collective, own, all, root);
      },
      pass_on);
}

template <class PassOn>
int intercept_all(Collective collective, const Argument& sent, const Argument& received,
                  MPI_Comm comm, PassOn pass_on) {
  return intercept(
      collective, comm,
      [&](MpiCommState& state) {
        if (run_plain(state, collective, sent, received)) return Route::taken;
        return exchange_all(state, collective, sent, received);
      },
      pass_on);
}

}  // namespace
}  // namespace ringlet::mpi

using ringlet::Collective;
using namespace ringlet::mpi;

// s is the send buffer, with its count sn, displacements sd and type st. r is the receive buffer.
extern "C" {

int MPI_Bcast(void* buffer, int count, MPI_Datatype type, int root, MPI_Comm comm) {
  return intercept(
      Collective::broadcast, comm,
      [&](MpiCommState& state) {
        const Argument both{buffer, type, count};
        return run_plain(state, Collective::broadcast, both, both, root)
                   ? Route::taken
                   : broadcast(state, both, root);
      },
      [&] { return PMPI_Bcast(buffer, count, type, root, comm); });
}

int MPI_Allgather(const void* s, int sn, MPI_Datatype st, void* r, int rn, MPI_Datatype rt,
                  MPI_Comm comm) {
  return intercept_block(Collective::all_gather, {s, st, sn}, {r, rt, rn}, {}, comm,
                         [&] { return PMPI_Allgather(s, sn, st, r, rn, rt, comm); });
}

int MPI_Allgatherv(const void* s, int sn, MPI_Datatype st, void* r, const int rn[], const int rd[],
                   MPI_Datatype rt, MPI_Comm comm) {
  return intercept_block(Collective::all_gather_v, {s, st, sn}, listed(r, rt, rn, rd), {}, comm,
                         [&] { return PMPI_Allgatherv(s, sn, st, r, rn, rd, rt, comm); });
}

int MPI_Gather(const void* s, int sn, MPI_Datatype st, void* r, int rn, MPI_Datatype rt, int root,
               MPI_Comm comm) {
  return intercept_block(Collective::gather, {s, st, sn}, {r, rt, rn}, root, comm,
                         [&] { return PMPI_Gather(s, sn, st, r, rn, rt, root, comm); });
}

int MPI_Gatherv(const void* s, int sn, MPI_Datatype st, void* r, const int rn[], const int rd[],
                MPI_Datatype rt, int root, MPI_Comm comm) {
  return intercept_block(Collective::gather_v, {s, st, sn}, listed(r, rt, rn, rd), root, comm,
                         [&] { return PMPI_Gatherv(s, sn, st, r, rn, rd, rt, root, comm); });
}

int MPI_Scatter(const void* s, int sn, MPI_Datatype st, void* r, int rn, MPI_Datatype rt, int root,
                MPI_Comm comm) {
  return intercept_block(Collective::scatter, {r, rt, rn}, {s, st, sn}, root, comm,
                         [&] { return PMPI_Scatter(s, sn, st, r, rn, rt, root, comm); });
}

int MPI_Scatterv(const void* s, const int sn[], const int sd[], MPI_Datatype st, void* r, int rn,
                 MPI_Datatype rt, int root, MPI_Comm comm) {
  return intercept_block(Collective::scatter_v, {r, rt, rn}, listed(s, st, sn, sd), root, comm,
                         [&] { return PMPI_Scatterv(s, sn, sd, st, r, rn, rt, root, comm); });
}

int MPI_Alltoall(const void* s, int sn, MPI_Datatype st, void* r, int rn, MPI_Datatype rt,
                 MPI_Comm comm) {
  return intercept_all(Collective::all_to_all, {s, st, sn}, {r, rt, rn}, comm,
                       [&] { return PMPI_Alltoall(s, sn, st, r, rn, rt, comm); });
}

int MPI_Alltoallv(const void* s, const int sn[], const int sd[], MPI_Datatype st, void* r,
                  const int rn[], const int rd[], MPI_Datatype rt, MPI_Comm comm) {
  return intercept_all(Collective::all_to_all_v, listed(s, st, sn, sd), listed(r, rt, rn, rd), comm,
                       [&] { return PMPI_Alltoallv(s, sn, sd, st, r, rn, rd, rt, comm); });
}

}  // extern "C"
