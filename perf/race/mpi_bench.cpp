// A plain MPI benchmark: one round of f32 collectives, checked, as a line of JSON for each size.
//
//   mpi-bench allreduce,broadcast 8,200,3000
//
// A size is that of the larger buffer. The race takes turns by starting it again and again.
#include <mpi.h>

#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <string>

#include "base/timing.hpp"

namespace {

std::vector<std::string> split(const char* text) {
  std::vector<std::string> words;
  std::istringstream stream(text);
  for (std::string word; std::getline(stream, word, ',');) words.push_back(word);
  return words;
}

/// Small whole numbers, so that sums are exact in any order.
float value(int rank, std::size_t index) {
  return static_cast<float>((index & 1023) + 3 * rank + (index >> 20));
}

// By its PMPI_ name, so that it is MPI's own under the drop-in too. A quicker barrier would change
// what is timed: a rate-limited link saves up bytes while it idles.
void keep_largest(std::span<double> values) {
  MPI_Request request = MPI_REQUEST_NULL;
  PMPI_Iallreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_DOUBLE, MPI_MAX,
                  MPI_COMM_WORLD, &request);
  PMPI_Wait(&request, MPI_STATUS_IGNORE);
}

struct Work {
  std::size_t inputs;
  std::size_t outputs;
  perf::Repeat repeat;
  std::function<float(std::size_t index)> expected;
};

Work work_for(const std::string& name, std::size_t count, int rank, int size, float* in,
              float* out) {
  const std::size_t block = count / size;
  const int n = static_cast<int>(count);
  const int b = static_cast<int>(block);
  const auto sum = [size](std::size_t index) {
    float total = 0;
    for (int other = 0; other < size; ++other) total += value(other, index);
    return total;
  };
  using perf::repeating;
  if (name == "allreduce") {
    return {count, count,
            repeating([=] { MPI_Allreduce(in, out, n, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); }), sum};
  }
  if (name == "reduce_scatter") {
    return {block * size, block, repeating([=] {
              MPI_Reduce_scatter_block(in, out, b, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
            }),
            [=](std::size_t i) { return sum(rank * block + i); }};
  }
  if (name == "all_gather") {
    return {block, block * size,
            repeating([=] { MPI_Allgather(in, b, MPI_FLOAT, out, b, MPI_FLOAT, MPI_COMM_WORLD); }),
            [=](std::size_t i) { return value(static_cast<int>(i / block), i % block); }};
  }
  if (name == "all_to_all") {
    return {block * size, block * size,
            repeating([=] { MPI_Alltoall(in, b, MPI_FLOAT, out, b, MPI_FLOAT, MPI_COMM_WORLD); }),
            [=](std::size_t i) {
              return value(static_cast<int>(i / block), rank * block + i % block);
            }};
  }
  if (name == "broadcast") {
    return {rank == 0 ? count : 0, rank == 0 ? 0 : count,
            repeating([=] { MPI_Bcast(rank == 0 ? in : out, n, MPI_FLOAT, 0, MPI_COMM_WORLD); }),
            [](std::size_t i) { return value(0, i); }};
  }
  std::fprintf(stderr, "mpi-bench: unknown collective '%s'\n", name.c_str());
  MPI_Abort(MPI_COMM_WORLD, 2);
  return {};
}

bool measure(const std::string& name, std::size_t bytes, int rank, int size) {
  const std::size_t count =
      std::max<std::size_t>(bytes / sizeof(float), name == "allreduce" ? 1 : size);
  std::vector<float> in(count);
  std::vector<float> out(count, -1);
  const Work work = work_for(name, count, rank, size, in.data(), out.data());
  const auto rewrite = [&] {
    for (std::size_t i = 0; i < work.inputs; ++i) in[i] = value(rank, i);
  };
  const std::array contender = {perf::Contender{work.repeat, keep_largest}};
  const double seconds =
      perf::Race({.rounds = 1, .turn_seconds = 0.015}, bytes, rewrite).run(contender)[0];

  double wrong = 0;
  for (std::size_t i = 0; i < work.outputs; ++i) wrong += out[i] != work.expected(i) ? 1 : 0;
  keep_largest({&wrong, 1});
  if (rank == 0) {
    std::printf("{\"collective\": \"%s\", \"bytes\": %zu, \"seconds\": %.4g, \"right\": %s}\n",
                name.c_str(), bytes, seconds, wrong == 0 ? "true" : "false");
  }
  return wrong == 0;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("usage: mpi-bench COLLECTIVE,... BYTES,...\n", stderr);
    return 2;
  }
  MPI_Init(&argc, &argv);
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  bool right = true;
  for (const std::string& name : split(argv[1])) {
    for (const std::string& bytes : split(argv[2]))
      right &= measure(name, std::stoul(bytes), rank, size);
  }
  MPI_Finalize();
  return right ? 0 : 1;
}
