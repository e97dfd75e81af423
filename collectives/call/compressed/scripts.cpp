// A script works on the input as f32: it adds the residual, reduces, rounds to the output's type,
// and keeps the new residual if the result is finite.
#include "collectives/call/compressed/scripts.hpp"

#include <numeric>

#include "base/error.hpp"
#include "collectives/call/compressed/sparse.hpp"
#include "collectives/call/compressed/tensors.hpp"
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

  Call as_f32(const float* input = nullptr, float* output = nullptr) const {
    Call dense = call;
    dense.input = input;
    dense.output = output;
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
  const std::span<float> result = sum.own_part(values);
  sum.read_input(values);
  std::vector<float> dropped;
  if (sum.residual) dropped = sum.residual->begin(values);

  if (sum.groups) {
    Sequence inner = sparse_sum(sum.compression, *sum.groups, values, dropped, seed);
    while (const Phase* phase = inner.next()) co_yield *phase;
    sum.finish(values);
  } else {
    const Phase phase{.call = sum.as_f32(values.data(), result.data()), .dropped = dropped.data()};
    co_yield phase;
  }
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

}  // namespace

Script script_for(const Call& call, const Surroundings& surroundings, Selector& selector) {
  if (call.feedback != nullptr && !shape_of(call.collective).reduces) {
    fail(ErrorCode::invalid_argument, "error feedback is for allreduce and reduce_scatter, not {}",
         name_of(call.collective));
  }
  const Compression& compression = compression_of(call);
  if (compression.for_tensors != nullptr && first_compressed(compression, surroundings.topology))
    return script_for_tensors(call, compression);
  if (compression.for_tensors != nullptr) {
    // No link is compressed, so the sum is exact. It still delivers any residual.
    Call exact = call;
    exact.codec = {};
    if (!Residual::of(*call.feedback)->feeds_back) exact.feedback = nullptr;
    return script_for(exact, surroundings, selector);
  }
  std::optional<SparseGroups> groups;
  if (call.collective == Collective::allreduce && compression.codec != nullptr &&
      compression.codec->traits().sparse) {
    check_sparse_length(call.count);
    groups.emplace(compression, surroundings.topology, surroundings.rank);
    if (groups->leaders.size() == 1) groups.reset();
  }
  if (call.feedback == nullptr && !groups) return {};

  const auto sum = std::make_shared<CompressedSum>(
      call, call.feedback != nullptr ? with_feedback(compression) : compression, surroundings);
  sum->groups = std::move(groups);
  if (call.feedback != nullptr) sum->residual = Residual::of(*call.feedback);
  if (!sum->groups) {  // The dense phase is another call, in f32. If it is refused, let it be now.
    const Call dense = sum->as_f32();
    selector.prepare(signature_of(dense, selector.size()), dense);
  }
  return [sum](std::uint64_t seed) { return run_compressed(sum, seed); };
}

}  // namespace ringlet
