// Finds stragglers. The other ranks wait for a slow rank in their calls, while the slow rank finds
// them ready. It therefore waits less than they do, by as much as it is late. This test needs no
// common clock, and ignores slow links, which make all ranks wait alike.
#include <fmt/format.h>

#include <optional>
#include <span>

#include "cli/doctor/verdict.hpp"

namespace ringlet::doctor {
namespace {

using observe::kWindowsOfALength;
using observe::WindowReport;

constexpr double kLeastGap = 0.2;          // As a fraction of a window.
constexpr double kLeastLateness = 200e-6;  // Seconds a call.

double share_of(const WindowReport& window) { return window.waited / window.seconds; }

/// For each window that most members have, the median share of it that they waited.
std::vector<double> usual_shares(const std::map<int, Member>& members) {
  std::vector<double> medians;
  for (std::vector<double> shares;; shares.clear()) {
    for (const auto& [rank, member] : members) {
      const std::vector<WindowReport>& windows = member.process->windows;
      if (medians.size() < windows.size() && windows[medians.size()].seconds > 0)
        shares.push_back(share_of(windows[medians.size()]));
    }
    if (shares.size() <= members.size() / 2 || shares.size() < 2) return medians;
    std::ranges::sort(shares);
    medians.push_back(shares[shares.size() / 2]);
  }
}

/// A rank is slow if it was late in all the windows of some length.
std::optional<Finding> judge(const JobView& job, const ProcessReport& process,
                             std::span<const double> usual) {
  const std::size_t count = std::min(usual.size(), process.windows.size());
  for (std::size_t first = 0; first + kWindowsOfALength <= count; first += kWindowsOfALength) {
    WindowReport all;
    double late = 0;
    bool is_always_late = true;
    for (std::size_t i = first; i < first + kWindowsOfALength; ++i) {
      const WindowReport& window = process.windows[i];
      const double gap = usual[i] - share_of(window);
      is_always_late &= window.calls > 0 && gap >= kLeastGap;
      late += gap * window.seconds;
      all = {all.seconds + window.seconds, all.waited + window.waited, all.calls + window.calls};
    }
    if (!is_always_late || late / all.calls < kLeastLateness) continue;
    return Finding{Finding::Kind::slow_rank,
                   fmt::format("{} is the straggler: it arrives at calls {:.1f} ms late on average",
                               job.name_of(process), 1e3 * late / all.calls),
                   {process.rank},
                   {},
                   {fmt::format("It is process {} on {}.", process.pid, process.host),
                    fmt::format("In the last {:.1f} s and {:.0f} calls, it waited {:.0f}% of the "
                                "time, and the others {:.0f}%.",
                                all.seconds, all.calls, 100 * share_of(all),
                                100 * (all.waited + late) / all.seconds)}};
  }
  return std::nullopt;
}

}  // namespace

Findings find_slow_ranks(const JobView& job) {
  std::map<std::pair<int, ProcessId>, Finding> slow;
  for (const auto& [id, members] : job.groups()) {
    const std::vector<double> usual = usual_shares(members);
    for (const auto& [rank, member] : members) {
      if (auto found = judge(job, *member.process, usual))
        slow.try_emplace({member.process->rank, member.process->process}, std::move(*found));
    }
  }
  Findings all;
  for (auto& [key, finding] : slow) all.push_back(std::move(finding));
  return all;
}

}  // namespace ringlet::doctor
