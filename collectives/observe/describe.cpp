// How the observer and the recorders fill in a report for the doctor.
#include <unistd.h>

#include <cmath>
#include <numeric>

#include "collectives/observe/observer.hpp"
#include "shm/metrics/writer.hpp"
#include "topology/machine.hpp"
#include "topology/nearest.hpp"

namespace ringlet::observe {

PeerReport Observer::peer_report(const Members& members, int rank) const {
  if (rank == members.rank) return {rank, largest_.rank, process_, this_machine().name};
  const Flow& flow = members.flow(rank);
  const PeerNews& news = flow.news();
  const bool has_left = news.said_goodbye || news.may_have_left;
  return {rank,     job_rank_of(flow.id),       process_in(flow.id), flow.host_name,
          has_left, news.has_ended && !has_left};
}

GroupReport Recorder::report(double now) const {
  constexpr std::size_t kMostWaits = 32;
  constexpr int kMostPeers = 64;
  GroupReport group{
      members_.id,        members_.name, members_.rank, members_.size, journal_.latest().number,
      usual_wait_.at(now)};
  const auto add_call = [&](const Flight& flight, bool is_tagged) {
    const Signature& signature = flight.job->prepared.signature;
    const std::shared_ptr<Batch>& batch = flight.job->completion->batch;
    CallReport call{std::string(name_of_call(signature)),
                    is_tagged ? 0 : group.begun,
                    now - flight.since,
                    now - std::max(flight.since, moved_at_[is_tagged ? 1 : 0]),
                    !batch || is_awaited(now) || (batch->callback_due && !is_tagged),
                    is_tagged && signature.root == kAnySource};
    for (const int rank : flight.waits_for) {
      if (call.waits_for.size() < kMostWaits)
        call.waits_for.push_back(observer_.peer_report(members_, rank));
    }
    group.calls.push_back(std::move(call));
  };
  // A team's thread always has receives under way, and waits for the next round in a collective.
  if (collective_.job != nullptr && (!is_teams_ || TeamWaits::of_process().runs()))
    add_call(collective_, false);
  for (const Flight& flight : tagged_) {
    if (!is_teams_ && group.calls.size() < kMostWaits) add_call(flight, true);
  }

  if (observer_.needs_roll_call(members_)) {
    std::vector<int> ranks = nearest_in_ring(members_.rank, members_.size);
    if (members_.size <= kMostPeers) {
      ranks.resize(members_.size);
      std::iota(ranks.begin(), ranks.end(), 0);
    } else if (ranks.size() > 2) {
      // Two suffice: all reports together then name both ends of a run of silent ranks.
      ranks.resize(2);
    }
    for (const int rank : ranks) group.peers.push_back(observer_.peer_report(members_, rank));
  }
  return group;
}

std::string Recorder::last_call() const {
  if (last_was_tagged_ && number_by_then_ == journal_.latest().number)
    return describe(name_of(last_tagged_), 0, members_.name);
  const Record& latest = journal_.latest();
  return latest.number == 0
             ? ""
             : describe(name_of_call(latest.signature), latest.number, members_.name);
}

bool Observer::needs_roll_call(const Members& members) const {
  const auto is_largest = [&](const Recorder* one) { return one->members().id == largest_.id; };
  if (members.id == largest_.id || std::ranges::none_of(recorders_, is_largest)) return true;
  for (int rank = 0; rank < members.size; ++rank) {
    if (rank != members.rank && job_rank_of(members.flow(rank).id) < 0) return true;
  }
  return false;
}

void Observer::note_failure(const Recorder& recorder, const Members& members, const Error& error) {
  if (error.code() == ErrorCode::aborted) return;
  // One loss fails many communicators, and the first failure says most.
  const double now = this->now();
  if (has_just_failed()) return;
  GroupReport& group = failed_.emplace(recorder.report(now));
  failed_at_ = now;
  group.calls.clear();
  group.error_code = static_cast<int>(error.code());
  group.error = error.what();
  for (const int rank : error.ranks()) {
    if (rank >= 0 && rank < members.size) group.culprits.push_back(peer_report(members, rank));
  }
}

ProcessReport Observer::report() const {
  constexpr std::size_t kMostIdleGroups = 32;
  const double now = this->now();
  ProcessReport made{
      .time = std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch())
                  .count(),
      .process = process_,
      .pid = getpid(),
      .host = this_machine().name,
      .job = metrics::Writer::instance().job(),
      .communicator_id = largest_.id,
      .communicator = largest_.name,
      .rank = largest_.rank,
      .size = largest_.size,
      .away = now - last_active_,
      .calls = status_.calls,
      .sent = status_.sent,
      .received = status_.received,
      .seconds_in_calls = status_.seconds_in_calls,
      .windows = history_.windows(totals(now))};
  if (root.process != 0 && root.process != process_)
    made.root = {-1, root.rank, root.process, root.host_name()};
  TeamWaits::of_process().describe(made);
  for (const auto& [host, link] : links_) made.links.push_back(link);

  std::vector<const Recorder*> recorders(recorders_.begin(), recorders_.end());
  std::ranges::stable_sort(recorders, {}, &Recorder::place_in_status);
  for (const Recorder* recorder : recorders) {
    if (made.last_call.empty()) made.last_call = recorder->last_call();
    GroupReport group = recorder->report(now);
    if (waiting_.runs() && std::ranges::any_of(group.calls, &CallReport::is_awaited)) made.away = 0;
    if (made.groups.size() < kMostIdleGroups || !group.calls.empty() || !group.peers.empty())
      made.groups.push_back(std::move(group));
  }
  if (has_just_failed()) {
    const auto same = std::ranges::find(made.groups, failed_->id, &GroupReport::id);
    GroupReport& group = same != made.groups.end() ? *same : made.groups.emplace_back();
    std::vector<CallReport> calls = std::move(group.calls);
    group = *failed_;
    group.calls = std::move(calls);
  }
  return made;
}

// The counts decay exponentially, with a half-life of four seconds.
void Observer::add_links(std::span<const HostLink> links, double seconds) {
  const double kept = std::exp2(-seconds / 4);
  for (auto& [host, link] : links_) {
    for (double* amount : {&link.seconds, &link.backlog, &link.bytes, &link.packets, &link.resent})
      *amount *= kept;
    link.seconds += seconds;
  }
  for (const auto& [process, counts, round_trip] : links) {
    const auto has_it = [&process = process](const Recorder* recorder) {
      return recorder->members().rank_of(process) >= 0;
    };
    const auto recorder = std::ranges::find_if(recorders_, has_it);
    if (recorder == recorders_.end()) continue;
    const Members& members = (*recorder)->members();
    const int rank = members.rank_of(process);
    const std::string& host = members.flow(rank).host_name;
    const auto level = static_cast<std::size_t>(members.topology.between(members.rank, rank));
    LinkReport& link =
        links_.try_emplace(host, LinkReport{host, std::string(kLevelNames[level]), seconds})
            .first->second;
    link.backlog += counts.backlog;
    link.bytes += counts.bytes;
    link.packets += counts.packets;
    link.resent += counts.resent;
    if (round_trip > 0) link.round_trip = round_trip;
    if (seconds_in_calls_) peer_metrics_.add_link(largest_.rank, host, counts);
  }
}

}  // namespace ringlet::observe
