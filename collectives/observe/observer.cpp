#include "collectives/observe/observer.hpp"

#include <filesystem>

#include "shm/metrics/writer.hpp"

namespace ringlet::observe {

bool Observer::watch(Recorder& recorder, const Members& members, const Settings& settings) {
  if (status_.size == 0) start(members, settings);
  recorders_.push_back(&recorder);
  last_active_ = now();
  failed_.reset();  // The job goes on.
  if (members.size > largest_.size || (settings.for_team && members.size > 1)) {
    largest_ = {members.id, members.name, members.rank, members.size, {{process_, members.rank}}};
    for (int rank = 0; rank < members.size; ++rank) {
      if (rank != members.rank) largest_.ranks.emplace(process_in(members.flow(rank).id), rank);
    }
  }
  return (settings.metrics && seconds_in_calls_) || trace_;
}

void Observer::start(const Members& members, const Settings& settings) {
  first_id_ = members.id;
  status_.rank = members.rank;
  status_.size = members.size;
  status_.pid = getpid();
  metrics::Writer::instance().join(first_id_, settings.metrics);
  if (!settings.trace.empty()) trace_.emplace(path_in(settings.trace, "trace", ""), members.rank);
  // The program may change its directory before it fails.
  std::error_code ignored;
  if (!settings.dump.empty()) dump_folder_ = std::filesystem::absolute(settings.dump, ignored);
  if (!settings.metrics) return;
  for (int rank = 0; rank < members.size; ++rank) {
    if (rank != members.rank) first_ranks_.emplace(process_in(members.flow(rank).id), rank);
  }
  seconds_in_calls_.emplace("ringlet_rank_call_seconds_total",
                            "A rank's time in calls. A straggler's grows the slowest.",
                            metrics::Labels{{"rank", std::to_string(members.rank)}});
}

std::string Observer::path_in(const std::string& folder, std::string_view kind,
                              std::string_view end) const {
  std::error_code ignored;  // A failure shows when the file is opened.
  std::filesystem::create_directories(folder, ignored);
  return fmt::format("{}/{}-{:016x}-rank{}{}.json", folder, kind, first_id_, status_.rank, end);
}

Tally& Observer::tally(Collective collective, std::string_view algorithm,
                       std::string_view transport) {
  return tallies_.try_emplace({collective, algorithm, transport}, collective, algorithm, transport)
      .first->second;
}

int Observer::first_rank_of(ProcessId process) const {
  const auto found = first_ranks_.find(process_in(process));
  return found == first_ranks_.end() ? -1 : found->second;
}

int Observer::job_rank_of(ProcessId process) const {
  const auto found = largest_.ranks.find(process_in(process));
  return found == largest_.ranks.end() ? -1 : found->second;
}

void Observer::add_stall(ProcessId peer, double seconds) {
  if (seconds_in_calls_ && job_rank_of(peer) >= 0)
    peer_metrics_.add_stall(largest_.rank, job_rank_of(peer), seconds);
}

WaitHistory::Totals Observer::totals(double now) const {
  return {now, waiting_.read(now) + TeamWaits::of_process().waited(), static_cast<double>(calls_)};
}

void Observer::tick() {
  const double now = this->now();
  for (Recorder* recorder : recorders_) recorder->tick(now);
  history_.note(totals(now));
  if (trace_) trace_->flush();
  if (seconds_in_calls_) publish(now);
}

void Observer::stop() noexcept {
  try {
    tick();
  } catch (const std::exception&) {  // Out of memory. The last 20 ms go uncounted.
  }
  trace_.reset();
}

void Observer::publish(double now) {
  for (auto& [key, tally] : tallies_) {
    status_.calls += tally.calls;
    status_.sent += tally.wire[0].sent + tally.wire[1].sent;
    status_.received += tally.wire[0].received + tally.wire[1].received;
    tally.publish();
  }
  const double in_calls = in_calls_.read(now);
  seconds_in_calls_->add(
      std::max(in_calls - std::exchange(status_.seconds_in_calls, in_calls), 0.0));

  constexpr std::size_t kMostShown = 16;
  std::vector<Recorder*> shown(std::min(recorders_.size(), kMostShown));
  std::ranges::partial_sort_copy(recorders_, shown, {}, &Recorder::place_in_status,
                                 &Recorder::place_in_status);
  status_.activities.clear();
  for (const Recorder* recorder : shown) recorder->list_activities(status_.activities);
  // A collective goes before a receive, which may have been posted long ahead.
  std::ranges::stable_sort(status_.activities, {}, [](const metrics::Activity& call) {
    return std::tuple(!call.under_way(), call.under_way() && call.number == 0, call.since);
  });
  status_.written = now;
  metrics::Writer::instance().publish(status_);
}

}  // namespace ringlet::observe
