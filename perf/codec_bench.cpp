// The figures of docs/performance.md, on Gaussian f32 data.
//
//   codec_bench rates SIZE CODEC...               one core's rates, against memcpy
//   mpirun codec_bench allreduce SIZE CODEC...    time, error and bytes, against no codec
#include <fmt/format.h>
#include <ringlet/codec.hpp>
#include <ringlet/ringlet.hpp>

#include <cstring>
#include <fstream>
#include <random>
#include <sstream>

#include "base/text.hpp"
#include "base/timing.hpp"

namespace perf {
namespace {

using namespace ringlet;
using Floats = std::vector<float>;
using Texts = std::vector<std::string>;

Floats gaussian(std::size_t bytes, int seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  Floats values(bytes / sizeof(float));
  for (float& value : values) value = normal(random);
  return values;
}

void print_rates(std::size_t bytes, const Texts& texts) {
  const Floats values = gaussian(bytes, 1);
  Floats sum(values.size());
  const auto alone = [](auto call) { return Contender{repeating(call), [](std::span<double>) {}}; };
  fmt::print("{:<26}{:>7}{:>13}{:>13}{:>11}{:>17}{:>11}{:>18}\n", "codec", "ratio", "memcpy GB/s",
             "encode GB/s", "of memcpy", "decode-add GB/s", "of memcpy", "ceiling Gbit/s");
  for (const std::string& text : texts) {
    const Codec& codec = codec_named(text);
    std::vector<std::byte> payload(codec.max_bytes(values.size()));
    const std::size_t length = codec.encode(values, payload.data(), 1);
    const Contender contenders[] = {
        alone([&] { std::memcpy(sum.data(), values.data(), values.size() * sizeof(float)); }),
        alone([&] { codec.encode(values, payload.data(), 1); }), alone([&] {
          codec.decode_add({payload.data(), length}, sum, 1);
        })};
    const auto seconds = Race({}, bytes, [] {}).run(contenders);
    const double gigabytes = static_cast<double>(bytes) / 1e9;
    const double ratio = static_cast<double>(length) / static_cast<double>(bytes);
    // In a large allreduce a rank sends twice its tensor's size, encodes the tensor once, and
    // decodes it twice.
    const double break_even = 8 * gigabytes * 2 * (1 - ratio) / (seconds[1] + 2 * seconds[2]);
    fmt::print("{:<26}{:>7.3f}{:>13.1f}{:>13.1f}{:>11.2f}{:>17.1f}{:>11.2f}{:>18.0f}\n", text,
               ratio, gigabytes / seconds[0], gigabytes / seconds[1], seconds[0] / seconds[1],
               gigabytes / seconds[2], seconds[0] / seconds[2], break_even);
  }
}

/// Sums the kernel's counters for all network devices but loopback. They include TCP's headers.
double bytes_sent_by_host() {
  std::ifstream devices("/proc/net/dev");
  double total = 0;
  for (std::string line; std::getline(devices, line);) {
    const std::size_t colon = line.find(':');
    if (colon == std::string::npos || line.find(" lo:") != std::string::npos) continue;
    std::istringstream columns(line.substr(colon + 1));
    double ninth = 0;
    for (int column = 0; column < 9; ++column) columns >> ninth;
    total += ninth;
  }
  return total;
}

double normalised_squared_error(const Floats& got, const Floats& exact) {
  double error = 0;
  double norm = 0;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    error += std::pow(double{got[i]} - exact[i], 2);
    norm += std::pow(exact[i], 2);
  }
  return error / norm;
}

void print_allreduces(std::size_t bytes, Texts texts) {
  Communicator world = init();
  texts.insert(texts.begin(), "none");
  const Floats input = gaussian(bytes, world.rank() + 1);
  Floats output(input.size());
  const auto keep_largest = [&](std::span<double> values) {
    world.run(allreduce(values.data(), values.data(), values.size(), DataType::f64, Op::max));
  };
  std::vector<Call> calls(texts.size(),
                          allreduce(input.data(), output.data(), input.size(), DataType::f32));
  std::vector<Contender> contenders(texts.size());
  for (std::size_t i = 0; i < texts.size(); ++i) {
    calls[i].codec = texts[i];
    contenders[i] = {repeating([&, i] { world.run(calls[i]); }), keep_largest};
  }
  const auto seconds = Race({.rounds = 3}, bytes, [] {}).run(contenders);

  Floats exact;
  double dense_sent = 0;
  if (world.rank() == 0) {
    fmt::print("{:<26}{:<22}{:>9}{:>9}{:>11}{:>14}{:>9}{:>16}\n", "codec", "algorithm", "ms",
               "speedup", "error", "bytes a host", "fewer", "as dense Gbit/s");
  }
  for (std::size_t i = 0; i < texts.size(); ++i) {
    world.run(barrier());
    const double before = bytes_sent_by_host();
    world.run(calls[i]);
    world.run(barrier());
    double sent = bytes_sent_by_host() - before;
    keep_largest({&sent, 1});
    if (i == 0) exact = output, dense_sent = sent;
    if (world.rank() != 0) continue;
    fmt::print("{:<26}{:<22}{:>9.2f}{:>9.2f}{:>11.2e}{:>14.0f}{:>9.1f}{:>16.1f}\n", texts[i],
               codec_named(texts[i]).traits().sparse ? "-" : world.algorithm_for(calls[i]),
               seconds[i] * 1e3, seconds[0] / seconds[i], normalised_squared_error(output, exact),
               sent, dense_sent / std::max(sent, 1.0), 8 * dense_sent / seconds[i] / 1e9);
  }
  world.close();
}

}  // namespace
}  // namespace perf

int main(int argc, char** argv) try {
  const std::string_view mode = argc > 3 ? argv[1] : "";
  if (mode != "rates" && mode != "allreduce") {
    std::fprintf(stderr, "usage: codec_bench rates|allreduce SIZE CODEC...\n");
    return 2;
  }
  const std::size_t bytes = std::max(ringlet::parse_bytes(argv[2]), sizeof(float));
  const perf::Texts texts(argv + 3, argv + argc);
  mode == "rates" ? perf::print_rates(bytes, texts) : perf::print_allreduces(bytes, texts);
} catch (const std::exception& error) {
  std::fprintf(stderr, "codec_bench: %s\n", error.what());
  return 1;
}
