#include "perf/workload.hpp"

#include <algorithm>

namespace perf {
namespace {

using ringlet::Collective;
using enum Collective;

bool is_one_of(Collective collective, std::initializer_list<Collective> list) {
  return std::ranges::count(list, collective) > 0;
}

bool gathers(Collective c) { return is_one_of(c, {all_gather, all_gather_v, gather, gather_v}); }
bool scatters(Collective c) {
  return is_one_of(c, {reduce_scatter, reduce_scatter_v, scatter, scatter_v});
}
bool exchanges(Collective c) { return is_one_of(c, {all_to_all, all_to_all_v}); }
bool has_blocks(Collective c) { return gathers(c) || scatters(c) || exchanges(c); }
bool is_uneven(Collective c) {
  return is_one_of(c, {all_gather_v, reduce_scatter_v, all_to_all_v, gather_v, scatter_v});
}

}  // namespace

bool reduces(Collective collective) {
  return is_one_of(collective, {allreduce, reduce, reduce_scatter, reduce_scatter_v});
}

bool is_tagged(Collective collective) { return is_one_of(collective, {send, receive}); }

std::size_t fitted_size(const Case& what, std::size_t bytes, int ranks) {
  if (what.collective == barrier || bytes == 0) return 0;
  const std::size_t unit = size_of(what.type) * (has_blocks(what.collective) ? ranks : 1);
  return std::max(unit, bytes / unit * unit);
}

double bus_factor(Collective collective, int ranks) {
  const double others = (ranks - 1.0) / ranks;
  if (collective == allreduce) return 2 * others;
  return has_blocks(collective) ? others : 1;
}

Workload::Workload(const Case& what, std::size_t bytes, int rank, int ranks)
    : what_(what),
      rank_(rank),
      ranks_(ranks),
      count_(bytes / size_of(what.type)),
      blocks_(blocks_of(rank)),
      own_input_(input_of(rank)),
      larger_(std::max(bytes_of(input_extent()), bytes_of(output_extent())), what.shared),
      smaller_(what.in_place ? 0 : std::min(bytes_of(input_extent()), bytes_of(output_extent())),
               what.shared) {
  for (int r = 0; r < ranks; ++r) destinations_.push_back((r + 1) % ranks);

  const bool input_is_larger = bytes_of(input_extent()) >= bytes_of(output_extent());
  const Extent lesser = input_is_larger ? output_extent() : input_extent();
  const std::size_t start = lesser == Extent::own_block ? bytes_in(blocks_.offsets[rank]) : 0;
  input_ = larger_.bytes();
  output_ = what.in_place ? input_.subspan(start, bytes_of(lesser)) : smaller_.bytes();
  if (!input_is_larger) std::swap(input_, output_);
}

Pattern Workload::input_of(int rank) const {
  if (!reduces(what_.collective) && !what_.lossy) return Pattern::noise(rank);
  return Pattern::operand(what_.type, what_.op, rank, ranks_);
}

// In the v-forms, the blocks alternate between 1.5 and 0.5 times the mean. For all-to-all they are
// rotated so that two ranks send each other the same amount, which an in-place call requires.
Workload::Blocks Workload::blocks_of(int rank) const {
  const std::size_t mean = count_ / ranks_;
  const std::size_t skew = is_uneven(what_.collective) ? mean / 2 : 0;
  Blocks blocks;
  std::size_t offset = 0;
  for (int r = 0; r < ranks_; ++r) {
    const int turn = exchanges(what_.collective) ? (r + rank) % ranks_ : r;
    const std::size_t count = turn % 2 == 1 ? mean - skew : turn + 1 < ranks_ ? mean + skew : mean;
    blocks.counts.push_back(count);
    blocks.offsets.push_back(std::exchange(offset, offset + count));
  }
  return blocks;
}

Workload::Extent Workload::input_extent() const {
  const bool from_root = is_one_of(what_.collective, {broadcast, scatter, scatter_v});
  if (from_root && rank_ != what_.root) return Extent::nothing;
  return gathers(what_.collective) ? Extent::own_block : Extent::whole;
}

Workload::Extent Workload::output_extent() const {
  const bool to_root = is_one_of(what_.collective, {reduce, gather, gather_v});
  if (to_root && rank_ != what_.root) return Extent::nothing;
  return scatters(what_.collective) ? Extent::own_block : Extent::whole;
}

std::size_t Workload::bytes_of(Extent extent) const {
  if (extent == Extent::nothing) return 0;
  return bytes_in(extent == Extent::whole ? count_ : blocks_.counts[rank_]);
}

std::vector<ringlet::Call> Workload::calls() const {
  const void* in = input_.empty() ? nullptr : input_.data();
  void* out = output_.empty() ? nullptr : output_.data();
  const auto [collective, type, op, root, in_place, shared, lossy] = what_;
  const double scale = op == ringlet::Op::scaled_sum ? kScale : 1;
  const std::size_t own = blocks_.counts[rank_];
  const ringlet::Layout layout = {blocks_.counts, blocks_.offsets};
  switch (collective) {
    case barrier: return {ringlet::barrier()};
    case allreduce: return {ringlet::allreduce(in, out, count_, type, op, scale)};
    case reduce: return {ringlet::reduce(in, out, count_, type, root, op, scale)};
    case broadcast: return {ringlet::broadcast(in, out, count_, type, root)};
    case all_gather: return {ringlet::all_gather(in, out, own, type)};
    case all_gather_v: return {ringlet::all_gather_v(in, out, layout, type)};
    case reduce_scatter: return {ringlet::reduce_scatter(in, out, own, type, op, scale)};
    case reduce_scatter_v: return {ringlet::reduce_scatter_v(in, layout, out, type, op, scale)};
    case all_to_all: return {ringlet::all_to_all(in, out, own, type)};
    case all_to_all_v: return {ringlet::all_to_all_v(in, layout, out, layout, type)};
    case gather: return {ringlet::gather(in, out, own, type, root)};
    case gather_v: return {ringlet::gather_v(in, own, out, layout, type, root)};
    case scatter: return {ringlet::scatter(in, out, own, type, root)};
    case scatter_v: return {ringlet::scatter_v(in, layout, out, own, type, root)};
    case permute: return {ringlet::permute(in, out, count_, type, destinations_)};
    default:
      return {ringlet::send(in, count_, type, neighbour(1)),
              ringlet::receive(out, count_, type, neighbour(-1))};
  }
}

void Workload::reset() const {
  std::ranges::fill(output_, std::byte{0xa5});
  write_input();
}

bool Workload::output_is_right() const {
  bool right = true;
  compare_output([&](const Pattern& pattern, std::span<const std::byte> part, std::size_t start) {
    right &= pattern.matches(part, start);
  });
  return right;
}

Deviation Workload::output_deviation() const {
  Deviation deviation;
  compare_output([&](const Pattern& pattern, std::span<const std::byte> part, std::size_t start) {
    pattern.add_deviation(part, start, what_.type, deviation);
  });
  return deviation;
}

void Workload::compare_output(const Compare& compare) const {
  const Collective collective = what_.collective;
  if (output_.empty()) return;
  if (gathers(collective) || exchanges(collective)) {
    for (int r = 0; r < ranks_; ++r) {
      const auto block = output_.subspan(bytes_in(blocks_.offsets[r]), bytes_in(blocks_.counts[r]));
      const std::size_t start = exchanges(collective) ? bytes_in(blocks_of(r).offsets[rank_]) : 0;
      compare(input_of(r), block, start);
    }
    return;
  }
  const std::size_t start = scatters(collective) ? bytes_in(blocks_.offsets[rank_]) : 0;
  if (reduces(collective)) {
    return compare(Pattern::reduction(what_.type, what_.op, ranks_), output_, start);
  }
  const bool shifts = collective == permute || is_tagged(collective);
  compare(input_of(shifts ? neighbour(-1) : what_.root), output_, start);
}

}  // namespace perf
