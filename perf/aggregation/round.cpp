// Times a round of local steps on a large model, and for comparison a plain allreduce and a memory
// copy of the model. It also prints the memory that the method adds.
#include <ringlet/aggregation.hpp>

#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <cstdio>

namespace {

double peak_megabytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) * 1024 / 1e6;
}

double seconds_of(ringlet::Communicator& world, const std::function<void()>& work) {
  world.run(ringlet::barrier());
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string method = argc == 4 ? argv[1] : "";
  if (method != "local_sgd" && method != "scaffold" && method != "diloco") {
    std::fprintf(stderr, "usage: round local_sgd|scaffold|diloco CODEC MEGABYTES\n");
    return 2;
  }
  ringlet::LocalOptions options = method == "scaffold" ? ringlet::scaffold(1)
                                  : method == "diloco" ? ringlet::diloco(1)
                                                       : ringlet::local_sgd(1);
  options.codec = argv[2];
  ringlet::Communicator world = ringlet::init();
  std::vector<float> y(std::stoul(argv[3]) * 1'000'000 / sizeof(float), 1);
  std::vector<float> other = y;
  const ringlet::Tensor tensor{"y", y.data(), ringlet::DataType::f32, {y.size()}};
  ringlet::Call plain =
      ringlet::allreduce(other.data(), other.data(), y.size(), tensor.type, ringlet::Op::average);
  plain.codec = options.codec;
  world.run(plain);

  const double before = peak_megabytes();
  ringlet::LocalSteps sync(world, {&tensor, 1}, options);
  std::array<double, 3> best = {1e9, 1e9, 1e9};
  for (int turn = 0; turn < 3; ++turn) {
    for (std::size_t i = 0; i < y.size(); ++i) y[i] += static_cast<float>((i + world.rank()) % 97);
    const std::array seconds = {seconds_of(world, [&] { sync.step(0.1); }),
                                seconds_of(world, [&] { world.run(plain); }),
                                seconds_of(world, [&] { std::ranges::copy(y, other.begin()); })};
    for (std::size_t i = 0; i < best.size(); ++i) best[i] = std::min(best[i], seconds[i]);
  }
  if (world.rank() == 0) {
    std::printf("round %.4f  allreduce %.4f  copy %.4f  megabytes %.0f\n", best[0], best[1],
                best[2], peak_megabytes() - before);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "round: %s\n", error.what());
  return 1;
}
