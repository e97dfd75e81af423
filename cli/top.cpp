#include "cli/top.hpp"

#include <unistd.h>

#include <algorithm>
#include <thread>

#include "base/display.hpp"
#include "base/error.hpp"
#include "cli/diagnosis.hpp"

namespace ringlet {
namespace {

using JobViews = std::map<std::string, RankViews>;

std::string legible(std::string_view text) { return printable(metrics::valid_utf8(text)); }

std::string with_prefix(double value) {
  std::string_view prefixes = " kMGT";
  for (; value >= 999.5 && prefixes.size() > 1; prefixes.remove_prefix(1)) value /= 1000;
  return fmt::format("{:.3g}{}", value, prefixes[0] == ' ' ? "" : prefixes.substr(0, 1));
}

JobViews look_at_jobs(const std::string& only) {
  JobViews jobs;
  for (const metrics::JobReading& job : metrics::read_host().jobs) {
    if (!only.empty() && job.name != only) continue;
    for (const metrics::RankReading& rank : job.ranks) {
      const RankView view{rank, metrics::host_seconds() - rank.status.written, {}};
      RankView& known = jobs[job.name].try_emplace(rank.status.rank, view).first->second;
      if (view.silence < known.silence) known = view;  // A named job may have been restarted.
    }
  }
  return jobs;
}

void add_rates(RankViews& ranks, const RankViews& earlier) {
  for (auto& [number, rank] : ranks) {
    if (!earlier.contains(number) || !rank.runs()) continue;
    const metrics::RankStatus &now = rank.status, &then = earlier.at(number).status;
    const double time = now.written - then.written;
    if (time <= 0 || now.pid != then.pid || now.calls < then.calls) continue;
    const auto rate = [&](auto field) {
      return static_cast<double>(now.*field - then.*field) / time;
    };
    using Status = metrics::RankStatus;
    rank.rates = {rate(&Status::calls), rate(&Status::sent), rate(&Status::received),
                  std::min(rate(&Status::seconds_in_calls), 1.0)};
  }
}

std::string doing(const RankView& rank) {
  if (!rank.runs())
    return rank.is_stopped() ? "stopped" : rank.state == rank.died ? "died" : "left";
  if (const metrics::Activity* call = rank.call()) {
    return fmt::format("{} for {:.1f} s{}{}", describe(*call), rank.age_of(*call),
                       call->waits_for.empty() ? "" : ", waits for ",
                       fmt::join(call->waits_for, " "));
  }
  const auto& past = rank.status.activities;
  return past.empty() || past[0].number == 0 ? "in no call" : "after " + describe(past[0]);
}

std::string table_of(const std::string& job, const RankViews& ranks) {
  constexpr std::string_view kRow = "{:>5} {:>8} {:>8} {:>9} {:>9} {:>9}  {}\n";
  std::string text = fmt::format("Job {}: {} of {} ranks on this host\n", legible(job),
                                 ranks.size(), ranks.begin()->second.status.size);
  text += fmt::format(kRow, "RANK", "PID", "CALLS/S", "SENT B/S", "RECV B/S", "IN CALLS", "NOW");
  for (const auto& [number, rank] : ranks) {
    const auto cell = [&rates = rank.rates](double RankRates::*field) {
      return rates ? with_prefix(*rates.*field) : "-";
    };
    text += fmt::format(kRow, number, rank.status.pid, cell(&RankRates::calls),
                        cell(&RankRates::sent), cell(&RankRates::received),
                        rank.rates ? fmt::format("{:.0f}%", 100 * rank.rates->in_calls) : "-",
                        legible(doing(rank)));
  }
  for (const std::string& sentence : diagnose(ranks)) text += "=> " + legible(sentence) + '\n';
  return text;
}

}  // namespace

void run_top(const TopOptions& options) {
  const bool redraw = !options.once && isatty(STDOUT_FILENO) != 0;
  JobViews earlier = look_at_jobs(options.job);
  do {
    std::this_thread::sleep_for(options.interval);
    JobViews jobs = look_at_jobs(options.job);
    std::string text = redraw ? "\x1b[H\x1b[2J" : "";
    for (auto& [job, ranks] : jobs) {
      add_rates(ranks, earlier[job]);
      text += table_of(job, ranks) + '\n';
    }
    if (jobs.empty()) {
      text += fmt::format("No ranks{} run on this host for this user.\n",
                          options.job.empty() ? "" : " of the job " + legible(options.job));
    }
    fmt::print("{}", text);
    if (std::fflush(stdout) != 0) fail(ErrorCode::system, "cannot write: {}", errno_text());
    earlier = std::move(jobs);
  } while (!options.once);
}

}  // namespace ringlet
