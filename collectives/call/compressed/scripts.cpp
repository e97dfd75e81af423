// A script works on the input as f32: it adds the residual, reduces, rounds to the output's type,
// and keeps the new residual if the result is finite.
#include "collectives/call/compressed/scripts.hpp"

#include <numeric>

#include "base/error.hpp"
#include "collectives/call/compressed/sparse.hpp"
#include "collectives/call/shape.hpp"
#include "compression/convert.hpp"
#include "compression/default_mode.hpp"
#include "compression/entries.hpp"
#include "compression/residual.hpp"
#include "kernels/reduce.hpp"

namespace ringlet {
namespace {

/// A call, with its own copy of all that it refers to but the buffers.
struct CompressedSum {
  CompressedSum(const Call& issued, const Compression& chosen, const Surroundings& around)
      : call(issued),
        algorithm(issued.algorithm),
        compression(chosen),
        surroundings(around),
        offsets(issued.input_layout.offsets.begin(), issued.input_layout.offsets.end()) {
    if (call.collective == Collective::reduce_scatter_v) {
      counts.assign(call.input_layout.counts.begin(), call.input_layout.counts.end());
    } else {
      counts.assign(scatters() ? around.topology.size() : 1, call.count);
      offsets.clear();
    }
    total = std::reduce(counts.begin(), counts.end());
  }

  bool scatters() const { return call.collective != Collective::allreduce; }

  /// Packs the input's blocks.
  void read_input(std::span<float> values) const {
    std::size_t at = 0;
    for (std::size_t block = 0; block < counts.size(); at += counts[block++]) {
      if (counts[block] == 0) continue;
      const std::size_t from = (offsets.empty() ? at : offsets[block]) * size_of(call.type);
      widen(static_cast<const std::byte*>(call.input) + from, call.type,
            values.subspan(at, counts[block]));
    }
  }

  /// The part of the values that becomes this rank's output.
  std::span<float> own_part(std::span<float> values) const {
    if (!scatters()) return values;
    const auto own = counts.begin() + surroundings.rank;
    return values.subspan(std::reduce(counts.begin(), own), *own);
  }

  Call in_place_on(std::span<float> values) const {
    Call dense = call;
    dense.input = values.data();
    dense.output = own_part(values).data();
    dense.type = DataType::f32;
    dense.input_layout =
        call.collective == Collective::reduce_scatter_v ? Layout{counts} : Layout{};
    dense.algorithm = algorithm;
    dense.codec = compression.text;
    dense.feedback = nullptr;
    return dense;
  }

  /// Divides or scales a sum, as the operator asks.
  void finish(std::span<float> sum) const {
    if (call.op == Op::sum) return;
    auto* bytes = reinterpret_cast<std::byte*>(sum.data());
    const Operand operand{bytes, true};
    find_reducer(DataType::f32, call.op)
        .combine({.operands = {&operand, 1},
                  .count = sum.size(),
                  .result = bytes,
                  .finish = true,
                  .ranks = surroundings.topology.size(),
                  .scale = call.scale});
  }

  Call call;
  std::string algorithm;
  const Compression& compression;
  Surroundings surroundings;
  std::vector<std::size_t> counts;
  std::vector<std::size_t> offsets;
  std::size_t total;
  std::shared_ptr<Residual> residual;  ///< Null without error feedback.
  std::optional<SparseGroups> groups;  ///< For the sparse allreduce.
};

Sequence reduce_compressed(const CompressedSum& sum, std::uint64_t seed) {
  auto* const output = static_cast<std::byte*>(sum.call.output);
  const DataType type = sum.call.type;
  Buffer scratch;
  if (type != DataType::f32 || sum.scatters() ||
      reinterpret_cast<std::uintptr_t>(output) % alignof(float) != 0) {
    scratch = sum.surroundings.buffers.take(sum.total * sizeof(float));
  }
  const std::span values(reinterpret_cast<float*>(scratch ? scratch.get() : output), sum.total);
  sum.read_input(values);
  std::vector<float> dropped;
  if (sum.residual) dropped = sum.residual->begin(values);

  if (sum.groups) {
    Sequence inner = sparse_sum(sum.compression, *sum.groups, values, dropped, seed);
    while (const Phase* phase = inner.next()) co_yield *phase;
    sum.finish(values);
  } else {
    const Phase phase{.call = sum.in_place_on(values), .dropped = dropped.data()};
    co_yield phase;
  }
  const std::span<float> result = sum.own_part(values);
  narrow(result, type, output);
  if (!sum.residual) co_return;

  widen(output, type, result);  // Rounding to the type may have overflowed.
  const bool finite_here = all_finite(result);
  bool finite = finite_here;
  if (sum.scatters()) {
    const Phase phase{allreduce(&finite, &finite, 1, DataType::boolean, Op::logical_and)};
    co_yield phase;
  }
  if (finite && all_finite(dropped)) sum.residual->commit(std::move(dropped));
  if (finite_here && !finite) {
    // The residual in this result stays to be sent again, so no rank may use the result.
    std::ranges::fill(result, std::numeric_limits<float>::quiet_NaN());
    narrow(result, type, output);
  }
}

const Phase* next_in_default_mode(Sequence& sequence) {
  const DefaultFloatMode mode;
  return sequence.next();
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the coroutine keeps the sum alive.
Sequence run_compressed(std::shared_ptr<const CompressedSum> sum, std::uint64_t seed) {
  Sequence inner = reduce_compressed(*sum, seed);
  while (const Phase* phase = next_in_default_mode(inner)) co_yield *phase;
}

bool is_a_sum(const Call& call) {
  return call.op == Op::sum || call.op == Op::average || call.op == Op::scaled_sum;
}

void check_feedback(const Call& call) {
  const auto refuse_feedback = [](std::string_view wanted, std::string_view given) {
    fail(ErrorCode::invalid_argument, "error feedback is for {}, not {}", wanted, given);
  };
  if (call.collective != Collective::allreduce && call.collective != Collective::reduce_scatter &&
      call.collective != Collective::reduce_scatter_v) {
    refuse_feedback("allreduce and reduce_scatter", name_of(call.collective));
  }
  if (!is_a_sum(call)) refuse_feedback("sum, avg and scaled_sum", name_of(call.op));
  if (!is_compressible(call.type)) refuse_feedback("f32, bf16 and f16", name_of(call.type));
}

}  // namespace

Script script_for(const Call& call, const Compression& compression,
                  const Surroundings& surroundings) {
  if (call.feedback != nullptr) check_feedback(call);
  std::optional<SparseGroups> groups;
  if (compression.codec != nullptr && compression.codec->traits().sparse) {
    if (shape_of(call.collective).reduces && !is_a_sum(call)) {
      fail(ErrorCode::invalid_argument, "codec '{}' is sparse, so it can sum but not take the {}",
           compression.text, name_of(call.op));
    }
    if (call.collective == Collective::allreduce && is_compressible(call.type)) {
      if (call.count > kLongestSparse) {
        fail(ErrorCode::invalid_argument, "a sparse allreduce takes at most {} values, not {}",
             kLongestSparse, call.count);
      }
      groups.emplace(compression, surroundings.topology, surroundings.rank);
      if (groups->leaders.size() == 1) groups.reset();
    }
  }
  if (call.feedback == nullptr && !groups) return {};

  const auto sum = std::make_shared<CompressedSum>(
      call, call.feedback != nullptr ? with_feedback(compression) : compression, surroundings);
  sum->groups = std::move(groups);
  if (call.feedback != nullptr) {
    sum->residual = Residual::of(*call.feedback);
    sum->residual->expect(sum->total);
  }
  return [sum](std::uint64_t seed) { return run_compressed(sum, seed); };
}

}  // namespace ringlet
