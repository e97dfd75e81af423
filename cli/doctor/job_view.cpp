#include "cli/doctor/job_view.hpp"

#include <fmt/format.h>

namespace ringlet::doctor {

void JobView::add(ProcessReport&& report) {
  const ProcessId id = report.process;
  const auto [entry, is_new] = processes_.try_emplace(id, std::move(report));
  if (!is_new) return;
  const ProcessReport& added = entry->second;
  groups_[added.communicator_id][added.rank] = {&added, nullptr};
  for (const GroupReport& group : added.groups) groups_[group.id][group.rank] = {&added, &group};
  if (leader_ == nullptr || added.size > leader_->size) leader_ = &added;
}

const ProcessReport* JobView::find(const GroupReport& group, const PeerReport& peer) const {
  if (const auto known = processes_.find(peer.process); known != processes_.end())
    return &known->second;
  const std::map<int, Member>& members = groups_.at(group.id);
  return members.contains(peer.rank) ? members.at(peer.rank).process : nullptr;
}

std::vector<Absentee> JobView::absentees() const {
  std::vector<Absentee> all;
  std::set<ProcessId> listed;
  for (const auto& [id, members] : groups_) {
    const GroupReport* group = nullptr;
    std::map<int, PeerReport> known;
    for (const auto& [rank, member] : members) {
      if (member.group == nullptr) continue;
      for (const PeerReport& peer : member.group->peers) {
        group = member.group;
        if (!known[peer.rank].has_left && !known[peer.rank].has_died) known[peer.rank] = peer;
      }
    }
    bool is_after_one_that_left = false;
    for (int rank = 0; group != nullptr && rank < group->size; ++rank) {
      // Reports list only a large communicator's nearest ranks, so of a long stretch of absent
      // ranks only the ends are known.
      const PeerReport peer = known.contains(rank)
                                  ? known[rank]
                                  : PeerReport{.rank = rank, .has_left = is_after_one_that_left};
      is_after_one_that_left = peer.has_left;
      if (find(*group, peer) != nullptr || peer.has_left) continue;
      if (peer.process == 0 || listed.insert(peer.process).second) all.push_back({group, peer});
    }
  }
  return all;
}

std::string JobView::name_of(const ProcessReport& process) const {
  std::string name = fmt::format("rank {}", process.rank);
  if (process.communicator_id != leader_->communicator_id)
    name += fmt::format(" of \"{}\" on {}", process.communicator, process.host);
  return process.member.empty() ? name : fmt::format("{} (member {})", name, process.member);
}

std::string JobView::name_of(const GroupReport& group, const PeerReport& peer) const {
  if (const ProcessReport* process = find(group, peer)) return name_of(*process);
  if (peer.job_rank >= 0) return fmt::format("rank {}", peer.job_rank);
  return group.id == leader_->communicator_id
             ? fmt::format("rank {}", peer.rank)
             : fmt::format("rank {} of \"{}\"", peer.rank, group.name);
}

}  // namespace ringlet::doctor
