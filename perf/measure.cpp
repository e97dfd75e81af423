#include "perf/measure.hpp"

#include <ringlet/codec.hpp>

#include "perf/mpi.hpp"

namespace perf {
namespace {

using ringlet::Call;
using ringlet::Communicator;

void keep_largest(Communicator& world, std::span<double> values) {
  world.run(ringlet::allreduce(values.data(), values.data(), values.size(), ringlet::DataType::f64,
                               ringlet::Op::max));
}

double largest(Communicator& world, double value) {
  keep_largest(world, {&value, 1});
  return value;
}

/// `calls` is a Call or a vector of them, so that a single call is timed as a program makes it.
template <class Calls>
Repeat in_mode(Communicator& world, const Calls& calls, Mode mode) {
  if (mode == Mode::blocking) return repeating([&world, calls] { world.run(calls); });
  if (mode == Mode::nonblocking) return repeating([&world, calls] { world.start(calls).wait(); });
  const auto persistent = std::make_shared<ringlet::Persistent>(world.prepare(calls));
  return repeating([persistent] { persistent->run(); });
}

void check(const Contender& contender, const Workload& workload, Row& row) {
  // Three times int4's error, for a tensor that is rounded twice. A sparse codec has no such bound.
  constexpr double kMostError = 0.1;
  workload.reset();
  contender.repeat(1);
  if (row.codec == "none") {
    double wrong = workload.output_is_right() ? 0 : 1;
    contender.keep_largest({&wrong, 1});
    row.right &= wrong == 0;
    return;
  }
  const Deviation deviation = workload.output_deviation();
  double error = deviation.error / std::max(deviation.norm, 1.0);
  contender.keep_largest({&error, 1});
  row.error = error;
  row.right &=
      ringlet::codec_named(row.codec).traits().sparse ? std::isfinite(error) : error < kMostError;
}

std::vector<Call> calls_with(const Workload& workload, std::string_view algorithm,
                             std::string_view codec) {
  std::vector<Call> calls = workload.calls();
  if (algorithm != kAutomatic) calls[0].algorithm = algorithm;
  if (codec != "none") calls[0].codec = codec;
  return calls;
}

}  // namespace

std::optional<std::string> Bench::refusal(const Case& what, std::string_view algorithm) const {
  const Workload workload(what, fitted_size(what, 1, world.size()), world.rank(), world.size());
  try {
    for (const std::string& codec : options.codecs)
      world.prepare(calls_with(workload, algorithm, codec));
    return {};
  } catch (const ringlet::Error& error) {
    if (error.code() != ringlet::ErrorCode::invalid_argument) throw;
    return error.what();
  }
}

std::vector<Row> Bench::measure(const Sweep& sweep, std::size_t bytes) const {
  forget_peak();
  const Workload workload(sweep.what, bytes, world.rank(), world.size());
  std::vector<Row> rows;
  std::vector<Contender> contenders;
  for (const std::string& name : sweep.algorithms) {
    for (const std::string& codec : options.codecs) {
      const std::vector<Call> calls = calls_with(workload, name, codec);
      const bool single = calls.size() == 1;
      rows.push_back(
          {bytes, name, single ? std::string(world.algorithm_for(calls[0])) : name, codec});
      contenders.push_back(
          {single ? in_mode(world, calls[0], options.mode) : in_mode(world, calls, options.mode),
           [this](std::span<double> values) { keep_largest(world, values); }});
    }
  }
  const auto rival = options.vs_mpi ? mpi::contender(sweep.what, workload) : std::nullopt;
  if (rival) {
    rows.push_back({bytes, "mpi", "mpi"});
    contenders.push_back(*rival);
  }

  // Checked cold and again warm, when slots and plans are being reused.
  for (std::size_t i = 0; i < rows.size(); ++i) check(contenders[i], workload, rows[i]);
  const auto seconds = Race(options.method, bytes, [&] { workload.write_input(); }).run(contenders);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    check(contenders[i], workload, rows[i]);
    rows[i].seconds = seconds[i];
    if (rival && i + 1 < rows.size()) rows[i].speedup = seconds.back() / seconds[i];
  }

  if (!options.vs_mpi) {
    const std::size_t known = resident_before_init + workload.buffer_bytes();
    const std::size_t extra = std::max(peak_resident_bytes(), known) - known;
    const auto most = static_cast<std::size_t>(largest(world, static_cast<double>(extra)));
    for (Row& row : rows) row.extra_bytes = most;
  }
  return rows;
}

}  // namespace perf
