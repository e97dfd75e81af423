#include "cli/doctor/verdict.hpp"

#include <fmt/format.h>
#include <ringlet/types.hpp>

namespace ringlet::doctor {
namespace {

using Kind = Finding::Kind;

Findings find_silent_ranks(const JobView& job) {
  Findings all;
  for (const auto& [group, peer] : job.absentees()) {
    const std::string name = job.name_of(*group, peer);
    Finding& found = all.emplace_back(
        Finding{Kind::silent,
                name + (peer.has_died ? " has died" : " is stopped or cut off: it does not answer"),
                {job_rank_of(peer)}});
    if (peer.host.empty()) continue;
    const auto answering = std::ranges::count_if(
        job.processes(), [&host = peer.host](const auto& one) { return one.second.host == host; });
    found.evidence = {
        fmt::format("Its host is {}, of which {} other ranks answer.", peer.host, answering)};
  }
  return all;
}

/// The finding for the first communicator that failed, if any.
Findings find_failure(const JobView& job) {
  const ProcessReport* first = nullptr;
  const GroupReport* failed = nullptr;
  for (const auto& [id, process] : job.processes()) {
    for (const GroupReport& group : process.groups) {
      if (group.error_code == 0 || (first != nullptr && first->time <= process.time)) continue;
      first = &process;
      failed = &group;
    }
  }
  if (failed == nullptr) return {};
  const auto code = static_cast<ErrorCode>(failed->error_code);
  Finding found{
      code == ErrorCode::mismatch    ? Kind::mismatch
      : code == ErrorCode::peer_lost ? Kind::silent
                                     : Kind::failed,
      (code == ErrorCode::mismatch ? "the ranks are in different calls: " : "a call has failed: ") +
          failed->error};
  for (const PeerReport& peer : failed->culprits) found.ranks.push_back(job_rank_of(peer));
  return {found};
}

}  // namespace

std::string_view name_of(Kind kind) {
  constexpr std::string_view kNames[] = {"hung",   "silent",    "cycle",    "mismatch",
                                         "failed", "slow_rank", "slow_link"};
  return kNames[static_cast<std::size_t>(kind)];
}

// Slow ranks and links are looked for last, because a hung job says nothing about who is slow.
Findings diagnose(const JobView& job, double patience) {
  Findings all = job.is_from_dumps ? Findings() : find_silent_ranks(job);
  const auto add = [&](const Findings& more) { all.insert(all.end(), more.begin(), more.end()); };
  const Findings failure = find_failure(job);
  // In dumps, the waits that a mismatch or a death has left behind would blame their victims.
  if (failure.empty() || failure[0].kind == Kind::failed) add(find_hangs(job, patience));
  if (all.empty()) add(failure);
  // A lossy link can stall a call for a while. The links' statistics then tell whose link it is.
  if (!all.empty() && all[0].kind == Kind::slow_link) {
    const Findings links = find_slow_links(job);
    return links.empty() ? all : links;
  }
  if (!all.empty() && all[0].kind != Kind::failed) return all;
  const Findings stragglers = find_slow_ranks(job);
  add(stragglers);
  add(find_slow_links(job, stragglers));
  return all;
}

}  // namespace ringlet::doctor
