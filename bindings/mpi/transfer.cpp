#include "bindings/mpi/transfer.hpp"

#include <numeric>

namespace ringlet::mpi {
namespace {

/// A call's send and receive arguments, and which of them this rank uses.
struct Sides {
  Sides(const MpiCommState& state, const Description& described)
      : send(described.send), receive(described.receive) {
    const Shape& shape = shape_of(described.collective);
    sends = shape.input_on(state.rank, described.root) != Shape::unused;
    receives = shape.output_on(state.rank, described.root) != Shape::unused;
    if (shape.input == Shape::per_rank) send.blocks = state.size;
    if (shape.output == Shape::per_rank) receive.blocks = state.size;
    if (!sends || !receives) return;

    const bool scatters = shape.input == Shape::per_rank && shape.output == Shape::own;
    if (scatters && shape.reduces) {
      if (send.address == MPI_IN_PLACE) send.address = receive.address;
      if (send.counts) receive.count = send.counts[state.rank];
    } else if (!scatters && send.address == MPI_IN_PLACE && shape.rooted != Shape::from_root) {
      sends = false;
    } else {
      receives = described.collective != Collective::broadcast &&
                 !(scatters && receive.address == MPI_IN_PLACE) &&
                 !(described.inputs == Call::Inputs::before_own && state.rank == 0);
    }
  }

  Argument send;
  Argument receive;
  bool sends;
  bool receives;
};

void expect_equal(std::size_t sent, std::size_t received) {
  if (sent == received) return;
  throw Error(ErrorCode::invalid_argument, "this rank sends itself " + std::to_string(sent) +
                                               " bytes but expects " + std::to_string(received));
}

}  // namespace

Route route_for(const MpiCommState& state, const Description& described) {
  if (described.collective == Collective::barrier) return Route::taken;
  if (shape_of(described.collective).reduces && !reduction_for(described.send.type, described.op))
    return Route::reduction;
  if (described.root < 0 || described.root >= state.size) return Route::bad_argument;
  const auto [send, receive, sends, receives] = Sides(state, described);
  return (!sends || send.valid()) && (!receives || receive.valid()) ? Route::taken
                                                                    : Route::bad_argument;
}

Transfer::Transfer(const MpiCommState& state, const Description& described)
    : call_{
          .collective = described.collective, .root = described.root, .inputs = described.inputs} {
  if (described.collective == Collective::barrier) return;
  const Shape& shape = shape_of(described.collective);
  const auto [send, receive, sends, receives] = Sides(state, described);
  // In place, MPI wants a reduce-scatter's result at the buffer's start, where rank 0's block is.
  const bool lands_on_input = shape.reduces && shape.input == Shape::per_rank && state.rank > 0 &&
                              send.address == receive.address;
  if (sends) from_.emplace(send);
  if (receives) to_.emplace(receive, lands_on_input);

  const Buffer& input = from_ ? *from_ : *to_;
  const Buffer& output = to_ ? *to_ : *from_;
  const auto own_in = [&](const Buffer& buffer) {
    return buffer.layout().counts.size() > 1 ? state.rank : 0;
  };
  const std::size_t own_bytes = input.bytes_in(own_in(input));
  expect_equal(own_bytes, output.bytes_in(own_in(output)));
  call_.input = shape.input == Shape::own ? input.block(own_in(input)) : input.data();
  call_.output = shape.output == Shape::own ? output.block(own_in(output)) : output.data();
  call_.count = own_bytes;
  if (shape.listed) {
    call_.input_layout = input.layout();
    call_.output_layout = output.layout();
  }
  if (!from_ && shape.input_on(state.rank, call_.root) != Shape::unused) {
    loads_output_ = shape.input != Shape::own;
    if (!loads_output_) own_block_ = state.rank;
  }
  if (!shape.reduces) return;

  const Reduction reduction =
      reduction_for(described.send.type, described.op).value_or(Reduction{});
  call_.type = reduction.type;
  call_.op = reduction.op;
  call_.count /= size_of(call_.type);
  for (const std::size_t bytes : input.layout().counts)
    counts_.push_back(bytes / size_of(call_.type));
  if (shape.listed) call_.input_layout = {counts_};
  call_.codec = codec_for(call_, std::reduce(counts_.begin(), counts_.end()));
}

void Transfer::load() const {
  if (from_) from_->load();
  if (loads_output_) to_->load();
  if (own_block_) to_->load(*own_block_);
}

void Transfer::store() const {
  if (to_) to_->store();
}

void Transfer::keep_types() {
  if (from_) from_->keep_types();
  if (to_) to_->keep_types();
}

}  // namespace ringlet::mpi
