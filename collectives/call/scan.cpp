// By doubling: after the round at distance d, a rank holds the reduction of the 2d ranks up to its
// own. A long buffer goes slab by slab, which bounds the scratch.
#include "collectives/call/scan.hpp"

#include "kernels/reduce.hpp"

namespace ringlet {
namespace {

constexpr std::size_t kSlab = 64 << 10;  // In elements.

Sequence scan_by_doubling(Call call, Surroundings around) {
  const Reducer reducer = find_reducer(call.type, call.op);
  const bool excludes_own = call.inputs == Call::Inputs::before_own;
  const int size = around.topology.size();
  const std::size_t room = std::clamp<std::size_t>(call.count, 1, kSlab) * reducer.partial_size;
  const Buffer held = around.buffers.take(room);
  const Buffer received = around.buffers.take(room);
  const Buffer before = excludes_own ? around.buffers.take(room) : Buffer();
  std::vector<int> destinations(size);

  for (std::size_t at = 0; at == 0 || at < call.count; at += kSlab) {
    const std::size_t count = std::min(kSlab, call.count - at);
    const std::size_t offset = at * size_of(call.type);
    const auto add_received = [&](std::byte* sum, std::size_t operands) {
      const std::array both = {Operand{received.get(), true}, Operand{sum, true}};
      reducer.combine({std::span(both).first(operands), count, sum});
    };
    const Operand own{static_cast<const std::byte*>(call.input) + offset, false};
    reducer.combine({{&own, 1}, count, held.get()});

    for (int distance = 1; distance == 1 || distance < size; distance *= 2) {
      for (int rank = 0; rank < size; ++rank)
        destinations[rank] = rank + distance < size ? rank + distance : kNobody;
      const Phase shift{permute(held.get(), received.get(), count * reducer.partial_size,
                                DataType::byte, destinations)};
      co_yield shift;
      if (around.rank < distance) continue;
      if (excludes_own) add_received(before.get(), distance == 1 ? 1 : 2);
      add_received(held.get(), 2);
    }

    if (excludes_own && around.rank == 0) continue;
    const Operand result{excludes_own ? before.get() : held.get(), true};
    reducer.combine({.operands = {&result, 1},
                     .count = count,
                     .result = static_cast<std::byte*>(call.output) + offset,
                     .finish = true,
                     .ranks = excludes_own ? around.rank : around.rank + 1,
                     .scale = call.scale});
  }
}

}  // namespace

Script script_for_scan(const Call& call, const Surroundings& surroundings) {
  return [=](std::uint64_t /*seed*/) { return scan_by_doubling(call, surroundings); };
}

}  // namespace ringlet
