// The reports of one job's processes, joined by their communicators.
#pragma once

#include <map>
#include <set>

#include "collectives/observe/report.hpp"

namespace ringlet::doctor {

using observe::CallReport;
using observe::GroupReport;
using observe::PeerReport;
using observe::ProcessReport;

struct Member {
  const ProcessReport* process;
  const GroupReport* group;  ///< Null if the process has closed the communicator.
};

/// A rank of which there is no report.
struct Absentee {
  const GroupReport* group;
  PeerReport peer;
};

class JobView {
 public:
  JobView() = default;
  JobView(JobView&&) = default;
  JobView& operator=(JobView&&) = default;

  /// If a process reports twice, its first report is kept.
  void add(ProcessReport&& report);

  const std::map<ProcessId, ProcessReport>& processes() const { return processes_; }
  /// By the communicator's id, and then by rank.
  const std::map<std::uint64_t, std::map<int, Member>>& groups() const { return groups_; }
  /// The peer's report, or null if there is none.
  const ProcessReport* find(const GroupReport& group, const PeerReport& peer) const;
  /// The ranks that have not reported, except those that left in good order.
  std::vector<Absentee> absentees() const;

  /// Such as "rank 3", by the process's rank in the largest communicator that it has been in. If
  /// that is not the job's largest, the communicator's name is added.
  std::string name_of(const ProcessReport& process) const;
  std::string name_of(const GroupReport& group, const PeerReport& peer) const;
  /// The process of the largest communicator that reported first. There must be one.
  const ProcessReport& leader() const { return *leader_; }

  bool is_from_dumps = false;
  std::vector<std::string> notes;  ///< What the reader should know about the evidence.

 private:
  std::map<ProcessId, ProcessReport> processes_;
  std::map<std::uint64_t, std::map<int, Member>> groups_;
  const ProcessReport* leader_ = nullptr;
};

}  // namespace ringlet::doctor
