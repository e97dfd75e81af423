#include <filesystem>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/doctor/evidence.hpp"

namespace ringlet::doctor {

namespace {

/// Whether the process got past the dump `then`: its latest failure is in a communicator that it
/// made afterwards.
bool has_gone_on(const ProcessReport& then, const ProcessReport& latest) {
  return std::ranges::any_of(latest.groups, [&](const GroupReport& group) {
    return group.error_code != 0 &&
           std::ranges::count(then.groups, group.id, &GroupReport::id) == 0;
  });
}

}  // namespace

JobView read_dumps(const std::string& folder) {
  constexpr std::size_t kMostBytes = std::size_t{64} << 20;
  constexpr double kOneFailure = 60;  // Seconds from its first dump to its last.
  JobView job;
  job.is_from_dumps = true;
  std::set<std::filesystem::path> paths;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().filename().string().starts_with("dump-") && entry.is_regular_file())
      paths.insert(entry.path());
  }
  std::vector<ProcessReport> reports;
  for (const std::filesystem::path& path : paths) {
    try {
      reports.push_back(observe::report_from(as_utf8(read_file(path, kMostBytes))));
    } catch (const std::exception& error) {
      job.notes.push_back(
          fmt::format("{} is left out: {:.120}", path.filename().string(), error.what()));
    }
  }
  if (reports.empty()) {
    fail(ErrorCode::invalid_argument,
         "{} holds no dump that can be read; set RINGLET_DUMP for the job. {}", folder,
         fmt::join(job.notes, ". "));
  }

  // The folder may hold earlier jobs' dumps too. Processes of one job share communicators.
  std::ranges::stable_sort(reports, {}, &ProcessReport::time);
  const double end = reports.back().time;
  std::set<std::uint64_t> ids = {reports.back().communicator_id};
  std::map<ProcessId, ProcessReport> latest;
  for (const ProcessReport& report : reports) latest[report.process] = report;
  const auto belongs = [&](const ProcessReport& report) {
    return report.time > end - kOneFailure && !has_gone_on(report, latest.at(report.process)) &&
           (ids.contains(report.communicator_id) ||
            std::ranges::any_of(report.groups,
                                [&](const GroupReport& group) { return ids.contains(group.id); }));
  };
  for (std::size_t known = 0; std::exchange(known, ids.size()) != ids.size();) {
    for (const ProcessReport& report : reports) {
      if (!belongs(report)) continue;
      for (const GroupReport& group : report.groups) ids.insert(group.id);
    }
  }
  if (const auto older = std::erase_if(reports, std::not_fn(belongs)))
    job.notes.push_back(fmt::format("{} dumps of earlier failures are left out.", older));
  for (ProcessReport& report : reports) job.add(std::move(report));

  std::vector<std::string> missing;
  for (const auto& [group, peer] : job.absentees()) missing.push_back(job.name_of(*group, peer));
  if (!missing.empty())
    job.notes.push_back(
        fmt::format("There is no dump of {:.200}.", fmt::to_string(fmt::join(missing, ", "))));
  return job;
}

}  // namespace ringlet::doctor
