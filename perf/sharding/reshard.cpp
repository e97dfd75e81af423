// Times a reshard against a plain all-to-all of the same bytes, and checks its result.
//
//   mpirun -n 2 reshard_bench [MEGABYTES of the whole tensor]
#include <ringlet/sharding.hpp>

#include <cstdio>

#include "base/timing.hpp"

namespace {

using namespace ringlet;

/// Calls `visit` with each local element's number, and its number in the whole matrix.
template <class Visit>
void for_each_element(const Box& box, std::size_t columns, Visit visit) {
  std::size_t local = 0;
  for (std::size_t row = box[0].start; row < box[0].stop; ++row) {
    for (std::size_t column = box[1].start; column < box[1].stop; ++column) {
      visit(local++, static_cast<std::uint32_t>(row * columns + column));
    }
  }
}

/// A rank's part of a row has `run` elements where the columns are split.
bool race(Communicator& world, std::size_t bytes, std::size_t run, bool to_columns) {
  const std::size_t ranks = world.size();
  const std::size_t columns = run * ranks;
  const TensorShape shape = {bytes / 4 / columns / ranks * ranks, columns};
  const Mesh mesh({world.size()});
  const Sharding by_rows(mesh, {{0}, {}});
  const Sharding by_columns(mesh, {{}, {0}});
  const Sharding& from = to_columns ? by_rows : by_columns;
  const Sharding& to = to_columns ? by_columns : by_rows;
  Reshard reshard(world, from, to, shape, DataType::u32);

  std::vector<std::uint32_t> input(reshard.input_count());
  std::vector<std::uint32_t> output(reshard.output_count());
  const auto write_input = [&] {
    for_each_element(from.slice(shape, world.rank()), columns,
                     [&](std::size_t i, std::uint32_t value) { input[i] = value; });
  };
  const auto keep_largest = [&](std::span<double> values) {
    world.run(allreduce(values.data(), values.data(), values.size(), DataType::f64, Op::max));
  };
  const Call plain = all_to_all(input.data(), output.data(), input.size() / ranks, DataType::u32);
  const std::vector<perf::Contender> contenders = {
      {perf::repeating([&] { world.run(plain); }), keep_largest},
      {perf::repeating([&] { reshard.run(input.data(), output.data()); }), keep_largest}};
  const std::vector<double> seconds = perf::Race({.rounds = 3}, bytes, write_input).run(contenders);

  double wrong = 0;
  for_each_element(to.slice(shape, world.rank()), columns, [&](std::size_t i, std::uint32_t value) {
    wrong += output[i] != value ? 1 : 0;
  });
  keep_largest({&wrong, 1});
  if (world.rank() == 0) {
    std::printf("%-16s %9zu %13.1f %10.1f %6.2f%s\n",
                to_columns ? "rows to columns" : "columns to rows", run * 4, seconds[0] * 1e3,
                seconds[1] * 1e3, seconds[1] / seconds[0], wrong > 0 ? "  WRONG" : "");
  }
  return wrong == 0;
}

}  // namespace

int main(int argc, char** argv) try {
  Communicator world = init();
  const std::size_t bytes = (argc > 1 ? std::stoul(argv[1]) : 256) << 20;
  if (world.rank() == 0) std::puts("move             run bytes all_to_all ms reshard ms  ratio");
  bool right = true;
  for (const std::size_t run : {1024, 16, 1}) {
    for (const bool to_columns : {true, false})
      right = race(world, bytes, run, to_columns) && right;
  }
  world.close();
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
