#include "perf/report.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/display.hpp"
#include "perf/mpi.hpp"

namespace perf {
namespace {

struct Job {
  int ranks;
  int hosts;
  std::string_view mode;
  std::string mpi;  // Its version, if it takes part.
};

double gigabytes_per_second(const Row& row) {
  return static_cast<double>(row.bytes) / row.seconds / 1e9;
}

class Silence : public Report {
  void begin(const Case& /*what*/) override {}
  void add(const Row& /*row*/) override {}
  void add_mean(const std::string& /*contender*/, double /*speedup*/) override {}
  void finish(bool /*right*/) override {}
};

class Tables : public Report {
 public:
  explicit Tables(Job job) : job_(std::move(job)) {
    fmt::print("# Ringlet {}, {} on {}, {}{}\n", ringlet::version(), quantity(job_.ranks, "rank"),
               quantity(job_.hosts, "host"), job_.mode,
               job_.mpi.empty() ? "" : ", against " + job_.mpi);
  }

 private:
  void begin(const Case& what) override {
    bus_factor_ = bus_factor(what.collective, job_.ranks);
    fmt::print(
        "\n# {} {}{}{}\n", name_of(what.collective), name_of(what.type),
        reduces(what.collective) ? fmt::format(" {}", name_of(what.op)) : "",
        std::string(what.in_place ? ", in place" : "") + (what.shared ? ", shared buffers" : ""));
    fmt::print("#{:>11}  {:<26}{:>12}{:>12}{:>12}{:>11}  check\n", "bytes", "algorithm", "time us",
               "algbw GB/s", "busbw GB/s", job_.mpi.empty() ? "extra MiB" : "speedup");
  }

  void add(const Row& row) override {
    std::string last = "-";
    if (row.speedup) last = fmt::format("{:.2f}", *row.speedup);
    if (row.extra_bytes)
      last = fmt::format("{:.1f}", static_cast<double>(*row.extra_bytes) / 0x1p20);
    const bool chosen = row.contender != row.algorithm;
    const double rate = gigabytes_per_second(row);
    fmt::print("{:>12}  {:<26}{:>12.3f}{:>12.3f}{:>12.3f}{:>11}  {}{}\n", row.bytes,
               chosen ? row.contender + ": " + row.algorithm : row.contender, row.seconds * 1e6,
               rate, rate * bus_factor_, last, row.right ? "ok" : "WRONG",
               row.error ? fmt::format(", {} errs by {:.1e}", row.codec, *row.error) : "");
    std::fflush(stdout);
  }

  void add_mean(const std::string& contender, double speedup) override {
    fmt::print("# {} is {:.2f} times as fast as MPI (geometric mean)\n", contender, speedup);
  }

  void finish(bool right) override {
    fmt::print("\n# {}\n", right ? "All results are right." : "Some results are WRONG.");
  }

  Job job_;
  double bus_factor_ = 1;
};

class Json : public Report {
 public:
  explicit Json(const Job& job) : ranks_(job.ranks) {
    document_ = {{"version", 1},
                 {"ringlet", ringlet::version()},
                 {"ranks", job.ranks},
                 {"hosts", job.hosts},
                 {"mode", job.mode}};
    if (!job.mpi.empty()) document_["mpi"] = job.mpi;
  }

 private:
  using Value = nlohmann::ordered_json;

  Value& sweep() { return document_["sweeps"].back(); }

  void begin(const Case& what) override {
    bus_factor_ = bus_factor(what.collective, ranks_);
    document_["sweeps"].push_back(Value::object());
    sweep()["collective"] = name_of(what.collective);
    sweep()["type"] = name_of(what.type);
    if (reduces(what.collective)) sweep()["op"] = name_of(what.op);
    sweep()["in_place"] = what.in_place;
    sweep()["shared"] = what.shared;
  }

  void add(const Row& row) override {
    Value entry = {{"bytes", row.bytes},
                   {"contender", row.contender},
                   {"algorithm", row.algorithm},
                   {"time_us", row.seconds * 1e6},
                   {"algbw_gb_s", gigabytes_per_second(row)},
                   {"busbw_gb_s", gigabytes_per_second(row) * bus_factor_},
                   {"right", row.right}};
    if (row.error) entry.update({{"codec", row.codec}, {"error", *row.error}});
    if (row.speedup) entry["speedup"] = *row.speedup;
    if (row.extra_bytes) entry["extra_bytes"] = *row.extra_bytes;
    sweep()["rows"].push_back(std::move(entry));
  }

  void add_mean(const std::string& contender, double speedup) override {
    sweep()["geometric_mean_speedup"][contender] = speedup;
  }

  void finish(bool right) override {
    document_["right"] = right;
    fmt::print("{}\n", document_.dump(2));
  }

  int ranks_;
  double bus_factor_ = 1;
  Value document_;
};

}  // namespace

std::unique_ptr<Report> make_report(const ringlet::Communicator& world, const Options& options) {
  if (world.rank() != 0) return std::make_unique<Silence>();
  int hosts = 0;
  for (int rank = 0; rank < world.size(); ++rank) hosts = std::max(hosts, world.host_of(rank) + 1);
  const Job job = {world.size(), hosts, kModes[static_cast<int>(options.mode)],
                   options.vs_mpi ? mpi::version() : ""};
  if (options.json) return std::make_unique<Json>(job);
  return std::make_unique<Tables>(job);
}

}  // namespace perf
