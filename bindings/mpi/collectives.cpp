// MPI's collectives. One row serves a call's blocking, non-blocking, persistent, large-count and
// Fortran forms, which share their first arguments.
#include "bindings/mpi/operation.hpp"

namespace ringlet::mpi {
namespace {

// Each of these reads the send or the receive arguments of a call. They rely on a braced list being
// evaluated from left to right.
Argument even(Invocation& in) { return {in.buffer(), in.count(), in.handle<MPI_Datatype>()}; }

Argument listed(Invocation& in) {
  Argument side{.address = in.buffer(), .counts = in.numbers(), .displacements = in.numbers()};
  side.type = in.handle<MPI_Datatype>();
  side.count = side.counts && side.displacements ? 0 : -1;
  return side;
}

Argument mixed(Invocation& in) {
  Argument side{.address = in.buffer(),
                .counts = in.numbers(),
                .displacements = in.numbers(),
                .types = in.handles<MPI_Datatype>()};
  side.count = side.counts && side.displacements && side.types ? 0 : -1;
  return side;
}

// Each of these reads all of a collective's arguments up to the communicator.
Description nothing(Invocation& /*in*/) { return {}; }

Description one_buffer(Invocation& in) {
  const Argument both = even(in);
  return {Collective::broadcast, both, both, in.integer()};
}

template <Collective kCollective, auto kSend, auto kReceive>
Description move(Invocation& in) {
  const bool has_root = shape_of(kCollective).rooted != Shape::no_root;
  return {kCollective, kSend(in), kReceive(in), has_root ? in.integer() : 0};
}

template <Collective kCollective, Call::Inputs kInputs = Call::Inputs::all>
Description reduction(Invocation& in) {
  Description made{kCollective, {in.buffer()}, {in.buffer()}};
  if (kCollective == Collective::reduce_scatter_v) {
    made.send.counts = in.numbers();
    made.send.count = made.send.counts ? 0 : -1;
  } else {
    made.send.count = made.receive.count = in.count();
  }
  made.send.type = made.receive.type = in.handle<MPI_Datatype>();
  made.op = in.handle<MPI_Op>();
  if (kCollective == Collective::reduce) made.root = in.integer();
  made.inputs = kInputs;
  return made;
}

/// Runs or starts the call, or returns why it must go to MPI. In a correct program all ranks decide
/// alike, because the decision depends only on what they share.
Route take(MpiCommState& state, const Description& described, const Invocation& in) {
  const Form form = in.entry.form;
  if (const Route route = route_for(state, described); route != Route::taken) return route;
  std::unique_ptr<Transfer> transfer;
  try {
    transfer = std::make_unique<Transfer>(state, described);
  } catch (const std::exception&) {  // Only a communicator can tell the other ranks.
    if (!state.communicator) state.prepare(form != Form::non_blocking, false);
    throw;
  }
  const Route route = state.prepare(form != Form::non_blocking, transfer->is_on_device());
  if (route != Route::taken) return route;
  if (form != Form::blocking && state.hides_waits) return Route::hidden_waits;
  if (form == Form::blocking) {
    transfer->load();
    state.communicator.run(transfer->call());
    transfer->store();
  } else {
    const Call call = transfer->call();
    in.last<MPI_Request>().set(0, make_request(state, call, std::move(transfer), form));
  }
  return Route::taken;
}

[[gnu::noinline]] int serve_any(const Entry& entry, Words& words,
                                Description (*read)(Invocation&)) {
  Invocation in(entry, words);
  const Description described = read(in);
  MpiCommState& state = state_of(in.handle<MPI_Comm>());
  try {
    const Route route = state.route == Route::taken ? take(state, described, in) : state.route;
    count_call(entry, route);
    if (route == Route::taken) return in.reply(MPI_SUCCESS);
  } catch (const std::exception& error) {
    return in.reply(state.raise(error));
  }
  return in.pass_on();
}

/// The fast path for plain calls from C, compiled separately for each row of the table. The general
/// path, serve_any, would take much of a short call's time.
template <Description (*kRead)(Invocation&)>
[[gnu::flatten]] int serve_collective(const Entry& entry, Words& words) {
  if (entry.is_fortran || entry.form == Form::persistent) return serve_any(entry, words, kRead);
  Invocation in(entry, words, false, entry.has_large_counts);
  const Description described = kRead(in);
  MpiCommState& state = state_of(in.handle<MPI_Comm>());
  Call call;
  if (!state.is_ready() || !make_plain_call(state, described, call))
    return serve_any(entry, words, kRead);
  try {
    if (entry.form == Form::blocking) {
      state.communicator.run(call);
    } else {
      in.last<MPI_Request>().set(0, make_request(state, call, nullptr, entry.form));
    }
  } catch (const std::exception& error) {
    return state.raise(error);
  }
  count_call(entry, Route::taken);
  return MPI_SUCCESS;
}

}  // namespace

std::span<const Served> collective_functions() {
  using C = Collective;
  static constexpr Served kTable[] = {
      {"barrier", 1, serve_collective<nothing>},
      {"bcast", 5, serve_collective<one_buffer>},
      {"allgather", 7, serve_collective<move<C::all_gather, even, even>>},
      {"allgatherv", 8, serve_collective<move<C::all_gather_v, even, listed>>},
      {"gather", 8, serve_collective<move<C::gather, even, even>>},
      {"gatherv", 9, serve_collective<move<C::gather_v, even, listed>>},
      {"scatter", 8, serve_collective<move<C::scatter, even, even>>},
      {"scatterv", 9, serve_collective<move<C::scatter_v, listed, even>>},
      {"alltoall", 7, serve_collective<move<C::all_to_all, even, even>>},
      {"alltoallv", 9, serve_collective<move<C::all_to_all_v, listed, listed>>},
      {"alltoallw", 9, serve_collective<move<C::all_to_all_v, mixed, mixed>>},
      {"allreduce", 6, serve_collective<reduction<C::allreduce>>},
      {"reduce", 7, serve_collective<reduction<C::reduce>>},
      {"reduce_scatter", 6, serve_collective<reduction<C::reduce_scatter_v>>},
      {"reduce_scatter_block", 6, serve_collective<reduction<C::reduce_scatter>>},
      {"scan", 6, serve_collective<reduction<C::allreduce, Call::Inputs::up_to_own>>},
      {"exscan", 6, serve_collective<reduction<C::allreduce, Call::Inputs::before_own>>},
  };
  static_assert(std::size(kTable) == kCollectiveRows);
  return kTable;
}

}  // namespace ringlet::mpi
