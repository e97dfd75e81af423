#include "cli/top.hpp"

#include <unistd.h>

#include <thread>

#include "base/display.hpp"
#include "base/error.hpp"
#include "cli/doctor/verdict.hpp"
#include "shm/metrics/reader.hpp"

namespace ringlet {
namespace {

using doctor::JobView;
using observe::ProcessReport;

constexpr double kPatience = 0.5;  // Seconds.

std::string legible(std::string_view text) { return printable(metrics::valid_utf8(text)); }

std::string with_prefix(double value) {
  std::string_view prefixes = " kMGT";
  for (; value >= 999.5 && prefixes.size() > 1; prefixes.remove_prefix(1)) value /= 1000;
  return fmt::format("{:.3g}{}", value, prefixes[0] == ' ' ? "" : prefixes.substr(0, 1));
}

std::string doing(const ProcessReport& process) {
  for (const observe::GroupReport& group : process.groups) {
    for (const observe::CallReport& call : group.calls) {
      std::vector<int> ranks(call.waits_for.size());
      std::ranges::transform(call.waits_for, ranks.begin(), doctor::job_rank_of);
      return fmt::format("{} for {:.1f} s{}{}",
                         observe::describe(call.call, call.number, group.name), call.seconds,
                         ranks.empty() ? "" : ", waits for ", fmt::join(ranks, " "));
    }
  }
  if (!process.member.empty())
    return process.team_wait > 0 ? "waits for the round" : "between rounds";
  return process.last_call.empty() ? "in no call" : "after " + process.last_call;
}

std::string table_of(const JobView& job, const std::map<ProcessId, ProcessReport>& earlier) {
  constexpr std::string_view kRow = "{:>5} {:>8} {:>8} {:>9} {:>9} {:>9}  {:<20} {}\n";
  const ProcessReport& leader = job.leader();
  std::vector<const ProcessReport*> rows;
  std::set<std::string> members;
  for (const auto& [id, process] : job.processes()) {
    rows.push_back(&process);
    if (!process.member.empty()) members.insert(legible(process.member));
  }
  std::ranges::sort(rows, {}, [&](const ProcessReport* row) {
    return std::tuple(row->communicator_id != leader.communicator_id, row->communicator_id,
                      row->rank);
  });
  std::string text = fmt::format("Job {}: {} of {} ranks answer\n", legible(leader.job),
                                 rows.size(), rows.size() + job.absentees().size());
  if (!members.empty()) text += fmt::format("Members: {}\n", fmt::join(members, ", "));
  text += fmt::format(kRow, "RANK", "PID", "CALLS/S", "SENT B/S", "RECV B/S", "IN CALLS", "HOST",
                      "NOW");
  for (const ProcessReport* now : rows) {
    const auto then = earlier.find(now->process);
    const bool has_rates = then != earlier.end() && now->time > then->second.time;
    const auto rate = [&](auto field) {
      return has_rates ? static_cast<double>(now->*field - then->second.*field) /
                             (now->time - then->second.time)
                       : 0;
    };
    const auto cell = [&](auto field) { return has_rates ? with_prefix(rate(field)) : "-"; };
    const std::string port =
        now->address.substr(std::min(now->address.rfind(':'), now->address.size()));
    text += fmt::format(
        kRow, now->rank, now->pid, cell(&ProcessReport::calls), cell(&ProcessReport::sent),
        cell(&ProcessReport::received),
        has_rates
            ? fmt::format("{:.0f}%", 100 * std::min(rate(&ProcessReport::seconds_in_calls), 1.0))
            : "-",
        legible(now->host + port),
        legible((now->member.empty() ? "" : now->member + ": ") + doing(*now)));
  }
  for (const doctor::Finding& finding : diagnose(job, kPatience))
    text += "=> " + legible(finding.text) + '\n';
  return text + '\n';
}

/// If no rank answers, the host's metrics still hold the last status that each rank wrote.
std::string last_words(const std::string& only) {
  std::string text;
  for (const metrics::JobReading& job : metrics::read_host().jobs) {
    if (job.ranks.empty() || (!only.empty() && job.name != only)) continue;
    text += fmt::format("Job {}: no rank answers, and {} left their status on this host\n",
                        legible(job.name), job.ranks.size());
    for (const auto& [status, state] : job.ranks) {
      const bool is_stopped = metrics::host_seconds() - status.written > 1;
      text += fmt::format("=> rank {} {}", status.rank,
                          state == metrics::RankReading::died   ? "has died"
                          : state == metrics::RankReading::left ? "has left"
                          : is_stopped                          ? "is stopped"
                                                                : "runs");
      for (const metrics::Activity& call :
           std::span(status.activities).first(status.activities.empty() ? 0 : 1))
        text += fmt::format(", {} {}", call.under_way() ? "in" : "after",
                            legible(observe::describe(call.call, call.number, call.communicator)));
      text += '\n';
    }
  }
  if (!text.empty()) return text;
  return fmt::format("No ranks{} run on this host for this user.\n",
                     only.empty() ? "" : " of the job " + legible(only));
}

}  // namespace

void run_top(const TopOptions& options) {
  const bool redraw = !options.once && isatty(STDOUT_FILENO) != 0;
  std::map<ProcessId, ProcessReport> earlier;
  const auto remember = [&](const std::vector<JobView>& jobs) {
    earlier.clear();
    for (const JobView& job : jobs) earlier.insert(job.processes().begin(), job.processes().end());
  };
  remember(ask_jobs(options.visit));
  do {
    std::this_thread::sleep_for(options.interval);
    const std::vector<JobView> jobs = ask_jobs(options.visit);
    std::string text = redraw ? "\x1b[H\x1b[2J" : "";
    for (const JobView& job : jobs) text += table_of(job, earlier);
    if (jobs.empty())
      text += options.visit.address.empty() ? last_words(options.visit.job)
                                            : "No rank answers there.\n";
    fmt::print("{}", text);
    if (std::fflush(stdout) != 0) fail(ErrorCode::system, "cannot write: {}", errno_text());
    remember(jobs);
  } while (!options.once);
}

}  // namespace ringlet
