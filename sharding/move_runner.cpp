#include "sharding/move_runner.hpp"

#include <algorithm>
#include <cstring>

#include "collectives/api/failure_scope.hpp"
#include "topology/machine.hpp"

namespace ringlet::sharding {
namespace {

constexpr std::size_t kChunkBytes = 256 << 10;
constexpr std::size_t kBlockBytes = 4 << 10;

}  // namespace

Scratch make_scratch(std::size_t bytes) {
  return Scratch(bytes > 0 ? static_cast<std::byte*>(allocate(bytes)) : nullptr);
}

MoveRunner::MoveRunner(Communicator& world, std::span<const Place> places, const Sharding& from,
                       const Move& move, const TensorShape& shape, DataType type)
    : kind_(move.kind),
      type_(type),
      device_(world.rank()),
      world_(world),
      chunk_bytes_(kChunkBytes) {
  if (from.mesh().contains(device_)) before_ = from.slice(shape, device_);
  if (move.result.mesh().contains(device_)) after_ = move.result.slice(shape, device_);
  if (move.axes.empty()) {
    if (kind_ != Move::slice) group_ = FailureScope::tie(world.duplicate(), world);
    plan_exchange(places, Shards(from, shape), Shards(move.result, shape));
  } else {
    group_ = FailureScope::tie(from.mesh().communicator(world, as_mesh_axes(move.axes)), world);
    if (group_) plan_collective(from, move, shape);
  }
  if (kind_ == Move::allreduce || kind_ == Move::slice) chunk_bytes_ = longest_;
  if (volume(after_) * size_of(type) > this_machine().last_cache) {
    kept_.stream();
    std::ranges::for_each(received_.pieces, &StridedCopy::stream);
  }

  for (Side* side : {&sent_, &received_}) {
    side->counts.resize(side->pieces.size());
    side->offsets.resize(side->pieces.size());
    if (std::ranges::all_of(side->pieces, &StridedCopy::is_contiguous)) continue;
    std::size_t bytes = 0;
    for (const StridedCopy& piece : side->pieces) bytes += chunk_of(piece, 0).size();
    side->scratch = make_scratch(bytes);
  }
}

void MoveRunner::add_piece(Side& side, int peer, const Box& piece) {
  side.peers.push_back(peer);
  side.pieces.push_back(&side == &sent_ ? StridedCopy(piece, before_, piece, size_of(type_))
                                        : StridedCopy(piece, piece, after_, size_of(type_)));
}

void MoveRunner::plan_collective(const Sharding& from, const Move& move, const TensorShape& shape) {
  const std::size_t item = size_of(type_);
  longest_ = volume(overlap(largest_box(from, shape), largest_box(move.result, shape))) * item;
  const bool scatters = kind_ == Move::all_to_all || kind_ == Move::reduce_scatter;
  const bool gathers = kind_ == Move::all_to_all || kind_ == Move::all_gather;
  if (!scatters) add_piece(sent_, kNobody, before_);
  if (!gathers) add_piece(received_, kNobody, after_);

  for (const std::vector<int>& group : from.mesh().groups(as_mesh_axes(move.axes))) {
    if (std::ranges::count(group, device_) == 0) continue;
    for (const int peer : group) {
      if (kind_ == Move::all_to_all && peer == device_) {
        // This rank's own piece is copied straight to the output. The call gets an empty block in
        // its place.
        kept_ = StridedCopy(overlap(before_, after_), before_, after_, item);
        for (Side* side : {&sent_, &received_}) add_piece(*side, peer, Box(shape.size()));
        continue;
      }
      if (scatters) add_piece(sent_, peer, overlap(before_, move.result.slice(shape, peer)));
      if (gathers) add_piece(received_, peer, overlap(from.slice(shape, peer), after_));
    }
  }
}

void MoveRunner::plan_exchange(std::span<const Place> places, const Shards& from,
                               const Shards& to) {
  const std::size_t item = size_of(type_);
  for_each_piece(from, to, places, [&](const Shard& giver, const Shard& taker, const Box& piece) {
    if (giver.device != device_ && taker.device != device_) return;
    longest_ = std::max(longest_, volume(piece) * item);
    if (giver.device == taker.device) {
      kept_ = StridedCopy(piece, before_, after_, item);
    } else if (giver.device == device_) {
      add_piece(sent_, taker.device, piece);
    } else {
      add_piece(received_, giver.device, piece);
    }
  });
  for (const std::vector<Shard>& group : to.holders) {
    const auto mine = std::ranges::find(group, device_, &Shard::device);
    if (mine != group.end() && mine->term >= from.terms) zeroed_bytes_ = volume(after_) * item;
  }
}

Interval MoveRunner::chunk_of(const StridedCopy& piece, std::size_t round) const {
  return {std::min(round * chunk_bytes_, piece.bytes()),
          std::min((round + 1) * chunk_bytes_, piece.bytes())};
}

void MoveRunner::lay_out(Side& side, std::size_t round) const {
  std::size_t packed = 0;
  for (std::size_t i = 0; i < side.pieces.size(); ++i) {
    const StridedCopy& piece = side.pieces[i];
    const Interval chunk = chunk_of(piece, round);
    const std::size_t start = &side == &sent_ ? piece.source_offset() : piece.target_offset();
    side.counts[i] = chunk.size() / size_of(type_);
    side.offsets[i] = (side.scratch ? packed : start + chunk.start) / size_of(type_);
    packed += chunk.size();
  }
}

void MoveRunner::communicate(const std::byte* input, std::byte* output) {
  const Layout sent{sent_.counts, sent_.offsets};
  const Layout received{received_.counts, received_.offsets};
  const auto in = [&](std::size_t i) { return input + sent.offsets[i] * size_of(type_); };
  const auto out = [&](std::size_t i) { return output + received.offsets[i] * size_of(type_); };
  std::vector<Call> calls;
  switch (kind_) {
    case Move::slice: return;
    case Move::all_gather: calls = {all_gather_v(in(0), output, received, type_)}; break;
    case Move::all_to_all: calls = {all_to_all_v(input, sent, output, received, type_)}; break;
    case Move::reduce_scatter: calls = {reduce_scatter_v(input, sent, out(0), type_)}; break;
    case Move::allreduce: calls = {allreduce(in(0), out(0), sent.counts[0], type_)}; break;
    case Move::permute:
    case Move::exchange:
      for (std::size_t i = 0; i < received.counts.size(); ++i) {
        if (received.counts[i] == 0) continue;
        calls.push_back(receive(out(i), received.counts[i], type_, received_.peers[i]));
      }
      for (std::size_t i = 0; i < sent.counts.size(); ++i) {
        if (sent.counts[i] > 0) calls.push_back(send(in(i), sent.counts[i], type_, sent_.peers[i]));
      }
  }
  try {
    if (!calls.empty()) group_.run(calls);
  } catch (const Error& error) {
    FailureScope::fail_whole(world_, group_, error);
  }
}

/// Pieces with short runs share cache lines, so they are copied in turn, a small block at a time.
void MoveRunner::copy_chunks(const Side& side, std::size_t round, const std::byte* input,
                             std::byte* output) const {
  const bool packs = &side == &sent_;
  const bool keeps = packs != static_cast<bool>(received_.scratch);
  const std::size_t start = round * chunk_bytes_;
  const std::size_t stop = std::min(start + chunk_bytes_, longest_);
  const std::size_t step = side.scratch ? kBlockBytes : chunk_bytes_;
  for (std::size_t at = start; at < stop; at += step) {
    const Interval block{at, std::min(at + step, stop)};
    if (keeps) kept_.run(overlap(block, {0, kept_.bytes()}), input, output);
    for (std::size_t i = 0; side.scratch && i < side.pieces.size(); ++i) {
      const Interval range = overlap(block, {0, side.pieces[i].bytes()});
      std::byte* packed = side.scratch.get() + side.offsets[i] * size_of(type_);
      if (packs) {
        side.pieces[i].run(range, input, packed, 0, start);
      } else {
        side.pieces[i].run(range, packed, output, start, 0);
      }
    }
  }
}

void MoveRunner::run(const std::byte* input, std::byte* output) {
  if (zeroed_bytes_ > 0) std::memset(output, 0, zeroed_bytes_);
  for (std::size_t round = 0; round * chunk_bytes_ < longest_; ++round) {
    lay_out(sent_, round);
    lay_out(received_, round);
    copy_chunks(sent_, round, input, output);
    communicate(sent_.scratch ? sent_.scratch.get() : input,
                received_.scratch ? received_.scratch.get() : output);
    copy_chunks(received_, round, input, output);
  }
}

}  // namespace ringlet::sharding
