// `ringlet trace`: merges the ranks' traces into one, on one clock.
//
// No rank ends an allreduce before all have begun it. So each such call bounds the difference
// between two ranks' clocks from both sides, and the traces need nothing more to be aligned.
#include <cmath>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "cli/commands.hpp"

namespace ringlet {
namespace {

using nlohmann::json;

struct RankTrace {
  /// Calls `visit` for each event. A killed rank's last line may be cut short.
  int read(const std::function<void(json& event)>& visit) const {
    int damaged = 0;
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) {
      const std::size_t begin = line.find('{'), end = line.rfind('}');
      if (begin == line.npos && line.size() < 4) continue;
      try {
        json event = json::parse(line.substr(std::min(begin, line.size()), end - begin + 1));
        visit(event);
      } catch (const json::exception&) {
        ++damaged;
      }
    }
    return damaged;
  }

  /// What to add to one of its times, in microseconds.
  double offset_at(double time) const {
    const auto after = offsets.lower_bound(time);
    if (after == offsets.begin()) return offsets.empty() ? 0 : after->second;
    const auto before = std::prev(after);
    if (after == offsets.end()) return before->second;
    return std::lerp(before->second, after->second,
                     (time - before->first) / (after->first - before->first));
  }

  std::filesystem::path path;
  /// When it began and ended the calls that all ranks meet in, by their communicator and number.
  std::map<std::pair<std::size_t, std::uint64_t>, std::pair<double, double>> meetings = {};
  std::map<double, double> offsets = {};
  int pid = 0;
};

void read_meetings(RankTrace& trace) {
  std::map<int, std::size_t> communicators;
  const int damaged = trace.read([&](json& event) {
    const std::string name = event.at("name");
    if (name == "process_name") trace.pid = event.at("pid");
    // Traces from 0.1.0 have no communicator ids. The parts of a split share one name, so without
    // an id they cannot be told apart, and are skipped.
    if (const json& args = event["args"];
        name == "thread_name" &&
        (args.contains("id") || args.at("name").get<std::string>().find('/') == name.npos))
      communicators[event.at("tid")] = std::hash<json>()(args);
    const bool is_meeting =
        name == "barrier" ||
        ((name == "allreduce" || name == "all_gather" || name == "all_to_all") &&
         event["args"]["input"] > 0);
    if (!is_meeting || !communicators.contains(event.at("tid"))) return;
    const double begin = event.at("ts");
    trace.meetings[{communicators[event["tid"]], event["args"].at("number")}] = {
        begin, begin + event.at("dur").get<double>()};
  });
  if (damaged > 0)
    fmt::print(stderr, "ringlet: {} damaged lines of {} are left out\n", damaged,
               trace.path.string());
}

/// Aligns `trace` with `reference`. Clocks drift, so each stretch of time has its own offset.
/// Returns false if the two ranks have no call in common.
bool align(RankTrace& trace, const RankTrace& reference) {
  constexpr double kStretch = 5e6;
  std::map<double, std::pair<double, double>> bounds;
  for (const auto& [call, own] : trace.meetings) {
    const auto theirs = reference.meetings.find(call);
    if (theirs == reference.meetings.end()) continue;
    const double shift = reference.offset_at(theirs->second.first);
    auto& [least, most] =
        bounds.try_emplace((std::floor(own.first / kStretch) + 0.5) * kStretch, -HUGE_VAL, HUGE_VAL)
            .first->second;
    least = std::max(least, theirs->second.first + shift - own.second);
    most = std::min(most, theirs->second.second + shift - own.first);
  }
  for (const auto& [time, bound] : bounds)
    trace.offsets[time] =
        bound.first <= 0 && bound.second >= 0 ? 0 : (bound.first + bound.second) / 2;
  return !bounds.empty();
}

void align_all(std::vector<RankTrace>& traces) {
  for (std::size_t aligned = 1, next = 0; aligned < traces.size(); ++next) {
    if (next == aligned) {
      fmt::print(stderr, "ringlet: {} met the others in no call, and keeps its own clock\n",
                 traces[aligned++].path.string());
    }
    for (std::size_t other = aligned; other < traces.size(); ++other) {
      if (align(traces[other], traces[next])) std::swap(traces[aligned++], traces[other]);
    }
  }
}

void merge_traces(const std::string& folder, const std::string& output) {
  constexpr int kIdsForARank = 10'000;  // As the ranks number their tracks.
  std::vector<RankTrace> traces;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (!entry.path().filename().string().starts_with("trace-")) continue;
    read_meetings(traces.emplace_back(RankTrace{entry.path()}));
    if (traces.back().pid > 0) continue;
    fmt::print(stderr, "ringlet: {} holds no call, and is left out\n", entry.path().string());
    traces.pop_back();
  }
  if (traces.empty())
    fail(ErrorCode::invalid_argument, "{} holds no trace; set RINGLET_TRACE for the job", folder);
  std::ranges::sort(traces, {},
                    [](const RankTrace& trace) { return std::tie(trace.pid, trace.path); });
  if (std::ranges::any_of(traces, [&](const RankTrace& trace) {
        return std::filesystem::exists(output) && equivalent(trace.path, output);
      }))
    fail(ErrorCode::invalid_argument, "{} is one of the traces; write to another file", output);
  align_all(traces);

  std::ofstream file(output);
  const char* separator = "[\n";
  std::set<int> pids;
  for (const RankTrace& trace : traces) {
    int pid = trace.pid;  // Slices that began as jobs of their own each have a rank 0.
    while (!pids.insert(pid).second) ++pid;
    trace.read([&](json& event) {
      event["pid"] = pid;
      if (event.contains("tid"))
        event["tid"] = event["tid"].get<int>() + (pid - trace.pid) * kIdsForARank;
      if (event.contains("ts")) {
        const double begin = event["ts"], end = begin + event.value("dur", 0.0);
        event["ts"] = begin + trace.offset_at(begin);
        if (event.contains("dur"))
          event["dur"] = event["dur"].get<double>() + trace.offset_at(end) - trace.offset_at(begin);
      }
      file << std::exchange(separator, ",\n") << event;
    });
  }
  file << "\n]\n";
  file.close();
  if (!file) fail(ErrorCode::system, "cannot write {}: {}", output, errno_text());
  fmt::print("{} has the calls of {} ranks\n", output, traces.size());
}

}  // namespace

void add_trace_command(CLI::App& app) {
  CLI::App* command =
      app.add_subcommand("trace", "Merge the ranks' traces into one, with their clocks aligned");
  CLI::Option* folder =
      command->add_option("folder", "RINGLET_TRACE's")->required()->check(CLI::ExistingDirectory);
  CLI::Option* output = command->add_option("-o,--output", "The file to write")
                            ->type_name("FILE")
                            ->default_str("merged.json");
  command->callback([=] { merge_traces(folder->as<std::string>(), output->as<std::string>()); });
}

}  // namespace ringlet
