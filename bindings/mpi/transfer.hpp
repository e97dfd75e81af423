// From an MPI collective's arguments to a Ringlet call.
#pragma once

#include "bindings/mpi/buffer.hpp"
#include "bindings/mpi/codec.hpp"
#include "bindings/mpi/comm_state.hpp"
#include "collectives/call/host_memory.hpp"
#include "collectives/call/shape.hpp"

namespace ringlet::mpi {

/// A collective as the program asked for it.
struct Description {
  Collective collective = Collective::barrier;
  Argument send = {};
  Argument receive = {};
  int root = 0;
  MPI_Op op = MPI_OP_NULL;
  Call::Inputs inputs = Call::Inputs::all;
};

/// Whether Ringlet has the reduction, and the arguments are right.
Route route_for(const MpiCommState& state, const Description& described);

/// A call that route_for has taken, with the copies that it needs. Each run is a load, the call,
/// and a store.
class Transfer {
 public:
  Transfer(const MpiCommState& state, const Description& described);

  const Call& call() const { return call_; }
  bool is_on_device() const {
    return (from_ && from_->is_on_device()) || (to_ && to_->is_on_device());
  }
  void load() const;
  void store() const;
  void keep_types();

 private:
  Call call_;
  // A side that this rank does not use, or that is in place, has no buffer.
  std::optional<Buffer> from_;
  std::optional<Buffer> to_;
  std::optional<int> own_block_;     // The part of `to_` that is also the input.
  bool loads_output_ = false;        // All of `to_` is also the input.
  std::vector<std::size_t> counts_;  // In elements.
};

inline bool is_host_buffer(const void* address) {
  return address != MPI_IN_PLACE && HostMemory::holds(address);
}

/// The commonest calls need no Transfer: both sides are host memory, with one count of one
/// predefined type.
inline bool make_plain_call(const MpiCommState& state, const Description& described, Call& call) {
  // NOLINTNEXTLINE(misc-misplaced-const): MPI_Op is a pointer in some MPIs.
  const auto& [collective, send, receive, root, op, inputs] = described;
  if (collective == Collective::barrier) return true;
  const Shape& shape = shape_of(collective);
  if (shape.listed || inputs != Call::Inputs::all || send.type != receive.type ||
      send.count != receive.count || send.count <= 0 || root < 0 || root >= state.size) {
    return false;
  }
  const bool in_place = collective == Collective::allreduce && send.address == MPI_IN_PLACE;
  call = {.collective = collective,
          .input = in_place ? receive.address : send.address,
          .output = receive.address,
          .count = static_cast<std::size_t>(send.count),
          .root = root};
  if (shape.reduces) {
    const auto reduction = reduction_for(send.type, op);
    if (!reduction || (shape.input == Shape::per_rank && call.input == call.output)) return false;
    call.type = reduction->type;
    call.op = reduction->op;
    call.codec = codec_for(call, call.count * (shape.input == Shape::per_rank ? state.size : 1));
  } else {
    call.count *= predefined_size(send.type);
  }
  return call.count > 0 &&
         (shape.input_on(state.rank, root) == Shape::unused || is_host_buffer(call.input)) &&
         (shape.output_on(state.rank, root) == Shape::unused || is_host_buffer(call.output));
}

}  // namespace ringlet::mpi
