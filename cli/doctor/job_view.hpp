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
  const GroupReport* group;  ///< Null if the process has closed it.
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

  /// The first report of a process stands.
  void add(ProcessReport&& report);

  const std::map<ProcessId, ProcessReport>& processes() const { return processes_; }
  /// By the communicator's id, and then by rank.
  const std::map<std::uint64_t, std::map<int, Member>>& groups() const { return groups_; }
  /// Null if it has not reported.
  const ProcessReport* find(const GroupReport& group, const PeerReport& peer) const;
  /// Those that neither have reported nor have left in good order.
  std::vector<Absentee> absentees() const;

  /// "rank 3". A rank of another communicator than the job's largest has that one's name too.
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
