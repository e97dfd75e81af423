// Follows the waits of calls that stand still, across communicators, to the ranks that wait for
// nobody. Waits that reach no such rank form a cycle.
#include <fmt/format.h>

#include <deque>

#include "cli/doctor/verdict.hpp"

namespace ringlet::doctor {
namespace {

using Kind = Finding::Kind;
using Process = const ProcessReport*;

constexpr double kStandstill = 0.2;  // Seconds.

struct Wait {
  std::string call;
  const GroupReport* group;
  double seconds;
  bool is_overdue;
  std::uint64_t number = 0;  // Of a collective.
  std::vector<Process> targets = {};
  std::vector<PeerReport> unheard = {};  // Targets that have not reported.
};

class WaitGraph {
 public:
  WaitGraph(const JobView& job, double patience) : job_(job), patience_(patience) {
    for (const auto& [id, process] : job.processes()) {
      for (const GroupReport& group : process.groups) {
        for (const CallReport& call : group.calls) add_call(process, group, call);
      }
    }
    for (const auto& [id, process] : job.processes()) add_team_wait(process);
    for (auto& [waiter, waits] : waits_) {
      for (Wait& wait : waits) add_latecomers(wait);
    }
  }

  Findings findings() {
    std::vector<std::pair<Process, const Wait*>> overdue;
    for (const auto& [waiter, waits] : waits_) {
      for (const Wait& wait : waits) {
        if (wait.is_overdue) overdue.emplace_back(waiter, &wait);
      }
    }
    std::ranges::sort(overdue, std::greater(), [](const auto& one) { return one.second->seconds; });
    for (const auto& [waiter, wait] : overdue) follow(waiter);
    Findings all;
    for (auto& [key, finding] : roots_) all.push_back(std::move(finding));
    if (!all.empty() || is_explained_ || overdue.empty()) return all;
    for (const auto& [waiter, wait] : overdue) {
      if (!wait->targets.empty() && have_all_begun(*wait)) return {blocked_link(*waiter, *wait)};
    }
    return {cycle_from(overdue[0].first)};
  }

 private:
  void add_call(const ProcessReport& process, const GroupReport& group, const CallReport& call) {
    if (call.stalled < kStandstill && call.seconds > kStandstill) busy_.insert(&process);
    if (call.stalled < std::min(kStandstill, patience_) || !call.is_awaited) return;
    const double limit = job_.is_from_dumps ? patience_ : std::max(patience_, 2 * group.usual_wait);
    // A server may rightly wait for whoever comes next.
    Wait wait{observe::describe(call.call, call.number, group.name), &group, call.stalled,
              call.stalled >= limit && !call.takes_any_source, call.number};
    for (const PeerReport& peer : call.waits_for) {
      const Process target = job_.find(group, peer);
      target != nullptr ? wait.targets.push_back(target) : wait.unheard.push_back(peer);
    }
    for (const auto& [rank, member] : job_.groups().at(group.id)) {
      if (call.takes_any_source && member.process != &process)
        wait.targets.push_back(member.process);
    }
    if (call.number > 0) in_collective_.insert(&group);
    waits_[&process].push_back(std::move(wait));
  }

  void add_team_wait(const ProcessReport& process) {
    if (process.team_wait == 0 || waits_.contains(&process) || busy_.contains(&process)) return;
    Wait wait{"the team's round", nullptr, process.team_wait, process.team_wait >= patience_};
    for (const auto& [id, other] : job_.processes()) {
      if (other.team_wait == 0 && std::ranges::count(process.members, other.member) > 0)
        wait.targets.push_back(&other);
    }
    wait.is_overdue &= !wait.targets.empty();
    waits_[&process].push_back(std::move(wait));
  }

  /// Adds the ranks that have not begun the collective as targets. The algorithm may not be waiting
  /// for them yet, if it needs another latecomer first. This is done for one waiter of each
  /// collective.
  void add_latecomers(Wait& wait) {
    if (!wait.is_overdue || !in_collective_.contains(wait.group) ||
        !with_latecomers_.emplace(wait.group->id, wait.group->begun).second) {
      return;
    }
    for (const auto& [rank, member] : job_.groups().at(wait.group->id)) {
      if (member.group != nullptr && member.group->begun < wait.group->begun &&
          !waits_.contains(member.process))
        wait.targets.push_back(member.process);
    }
  }

  void follow(Process start) {
    if (!followed_.insert(start).second) return;
    for (std::deque<Process> next = {start}; !next.empty(); next.pop_front()) {
      const Process waiter = next.front();
      for (const Wait& wait : waits_.at(waiter)) {
        if (!wait.unheard.empty()) note_unheard(*waiter, wait);
        for (const Process target : wait.targets) {
          is_explained_ |= !waits_.contains(target);
          if (!waits_.contains(target) && !busy_.contains(target))
            note_root(*target, *waiter, wait);
          if (waits_.contains(target) && followed_.insert(target).second) next.push_back(target);
        }
      }
    }
  }

  std::string where(const ProcessReport& waiter, const Wait& wait) const {
    return fmt::format("{}, where {} has waited for {:.1f} s", wait.call, job_.name_of(waiter),
                       wait.seconds);
  }

  void note_root(const ProcessReport& root, const ProcessReport& waiter, const Wait& wait) {
    Finding found{Kind::hung,
                  fmt::format("{} has not arrived at {}", job_.name_of(root), where(waiter, wait)),
                  {root.rank}};
    if (root.pid != 0) {
      found.evidence = {
          fmt::format("It is process {} on {}, and waits for nobody.", root.pid, root.host)};
      if (!root.last_call.empty() && root.member.empty())
        found.evidence.push_back(
            fmt::format("Its last call was {}, {:.1f} s ago.", root.last_call, root.away));
    }
    if (!root.stack.empty()) found.evidence.push_back("Its Python stack:\n" + root.stack);
    roots_.try_emplace({root.rank, root.process}, std::move(found));
  }

  /// Handles a wait for ranks that have not reported. In a running job, each is a `silent` finding
  /// already. A dump may be missing for any reason, so with dumps the blame goes to the rank where
  /// the waiter had heard that its waits lead.
  void note_unheard(const ProcessReport& waiter, const Wait& wait) {
    is_explained_ = true;
    if (!job_.is_from_dumps || waiter.root.process == 0) return;
    const auto root = job_.processes().find(waiter.root.process);
    if (root == job_.processes().end()) {
      roots_.try_emplace(
          {waiter.root.job_rank, waiter.root.process},
          Finding{Kind::hung,
                  fmt::format("rank {} holds up {}", waiter.root.job_rank, where(waiter, wait)),
                  {waiter.root.job_rank},
                  {},
                  {fmt::format("It ran on {}, and left no dump.", waiter.root.host)}});
    } else if (!waits_.contains(&root->second)) {
      note_root(root->second, waiter, wait);
    }
  }

  /// If all ranks have begun the collective, the network is holding it up, and not a missing call.
  bool have_all_begun(const Wait& wait) const {
    if (wait.number == 0) return false;
    const auto has_begun = [&](const auto& member) {
      return member.second.group != nullptr && member.second.group->begun >= wait.number;
    };
    return std::ranges::count_if(job_.groups().at(wait.group->id), has_begun) == wait.group->size;
  }

  Finding blocked_link(const ProcessReport& waiter, const Wait& wait) const {
    const std::set<std::string> hosts = {waiter.host, wait.targets[0]->host};
    return {Kind::slow_link,
            "all ranks have arrived, but no data gets through",
            {},
            {hosts.begin(), hosts.end()},
            {fmt::format("{} on {} is awaited in {}.", job_.name_of(*wait.targets[0]),
                         wait.targets[0]->host, where(waiter, wait))}};
  }

  /// Steps to another communicator or call where it can, since ranks in one call wait for each
  /// other anyway.
  std::pair<const Wait*, Process> step_from(Process waiter) const {
    std::pair<const Wait*, Process> step = {&waits_.at(waiter)[0], waiter};
    for (const Wait& wait : waits_.at(waiter)) {
      for (const Process target : wait.targets) {
        if (!waits_.contains(target)) continue;
        if (waits_.at(target)[0].call != wait.call) return {&wait, target};
        step = {&wait, target};
      }
    }
    return step;
  }

  Finding cycle_from(Process start) const {
    std::vector<Process> path;
    for (; std::ranges::count(path, start) == 0; start = step_from(start).second)
      path.push_back(start);
    path.erase(path.begin(), std::ranges::find(path, start));
    Finding found{Kind::cycle, "the ranks wait for each other in a cycle"};
    for (const Process waiter : path) {
      const auto [wait, target] = step_from(waiter);
      found.evidence.push_back(fmt::format("{} on {} has waited for {} in {} for {:.1f} s.",
                                           job_.name_of(*waiter), waiter->host,
                                           job_.name_of(*target), wait->call, wait->seconds));
      found.ranks.push_back(waiter->rank);
    }
    return found;
  }

  const JobView& job_;
  const double patience_;
  std::map<Process, std::vector<Wait>> waits_;
  std::set<Process> busy_;  // Processes in a long call that is making progress.
  std::set<const GroupReport*> in_collective_;
  std::set<std::pair<std::uint64_t, std::uint64_t>> with_latecomers_;
  std::set<Process> followed_;
  std::map<std::pair<int, ProcessId>, Finding> roots_;
  bool is_explained_ = false;
};

}  // namespace

Findings find_hangs(const JobView& job, double patience) {
  return WaitGraph(job, patience).findings();
}

}  // namespace ringlet::doctor
