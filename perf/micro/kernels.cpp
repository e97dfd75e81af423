// The kernels alone, from a few bytes to far beyond the caches. Rates count the input's bytes.
#include <benchmark/benchmark.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "kernels/copy.hpp"
#include "kernels/reduce.hpp"

namespace ringlet {
namespace {

/// An array of zeros. It is aligned to a page, as slots and large tensors are.
class Array {
 public:
  explicit Array(std::size_t bytes) : pages_(bytes / sizeof(Page) + 1) {}
  std::byte* data() { return reinterpret_cast<std::byte*>(pages_.data()); }

 private:
  struct alignas(4096) Page {
    std::byte bytes[4096];
  };
  std::vector<Page> pages_;
};

void reduce(benchmark::State& state, DataType type, Op op, int operand_count, bool stream) {
  const auto bytes = static_cast<std::size_t>(state.range(0));
  std::vector<Array> inputs(operand_count, Array(bytes));
  std::vector<Operand> operands;
  operands.reserve(inputs.size());
  for (Array& input : inputs) operands.push_back({input.data(), false});
  Array result(bytes);
  const Reducer reducer = find_reducer(type, op);
  const Combination combination = {.operands = operands,
                                   .count = bytes / size_of(type),
                                   .result = result.data(),
                                   .finish = true,
                                   .stream = stream,
                                   .ranks = operand_count};
  for ([[maybe_unused]] auto _ : state) reducer.combine(combination);
  state.SetBytesProcessed(state.iterations() * state.range(0) * operand_count);
  state.SetLabel(std::string(cpu_target()));
}

void copy(benchmark::State& state, bool twice, bool stream) {
  const auto bytes = static_cast<std::size_t>(state.range(0));
  Array source(bytes), result(bytes), second(twice ? bytes : 0);
  for ([[maybe_unused]] auto _ : state) {
    copy_bytes(source.data(), bytes, result.data(), twice ? second.data() : nullptr, stream);
    benchmark::ClobberMemory();
  }
  state.SetBytesProcessed(state.iterations() * state.range(0));
}

void sizes(benchmark::internal::Benchmark* cases) {
  for (const std::int64_t bytes : {8, 200, 3000, 64 << 10, 32 << 20}) cases->Arg(bytes);
}

using enum DataType;
BENCHMARK_CAPTURE(reduce, f32_sum_of_1, f32, Op::sum, 1, false)->Apply(sizes);
BENCHMARK_CAPTURE(reduce, f32_sum_of_2, f32, Op::sum, 2, false)->Apply(sizes);
BENCHMARK_CAPTURE(reduce, f32_sum_of_2_streamed, f32, Op::sum, 2, true)->Apply(sizes);
BENCHMARK_CAPTURE(reduce, f32_sum_of_8, f32, Op::sum, 8, false)->Apply(sizes);
BENCHMARK_CAPTURE(reduce, f32_average_of_2, f32, Op::average, 2, false)->Apply(sizes);
BENCHMARK_CAPTURE(reduce, f32_average_of_3, f32, Op::average, 3, false)->Apply(sizes);
BENCHMARK_CAPTURE(reduce, f32_max_of_2, f32, Op::max, 2, false)->Apply(sizes);
BENCHMARK_CAPTURE(reduce, f16_sum_of_2, f16, Op::sum, 2, false)->Apply(sizes);
BENCHMARK_CAPTURE(reduce, bf16_sum_of_2, bf16, Op::sum, 2, false)->Apply(sizes);
BENCHMARK_CAPTURE(reduce, i32_sum_of_2, i32, Op::sum, 2, false)->Apply(sizes);
BENCHMARK_CAPTURE(reduce, i32_average_of_2, i32, Op::average, 2, false)->Apply(sizes);
BENCHMARK_CAPTURE(copy, once, false, false)->Apply(sizes);
BENCHMARK_CAPTURE(copy, once_streamed, false, true)->Apply(sizes);
BENCHMARK_CAPTURE(copy, twice, true, false)->Apply(sizes);
BENCHMARK_CAPTURE(copy, twice_streamed, true, true)->Apply(sizes);

}  // namespace
}  // namespace ringlet
