#include "collectives/observe/recorder.hpp"

#include "collectives/group/monitor.hpp"
#include "collectives/observe/observer.hpp"

namespace ringlet::observe {
namespace {

// A prime, so that samples do not keep hitting the same call of a loop.
constexpr int kSamplePeriod = 251;
// A longer sample was probably preempted, so it is not scaled up.
constexpr double kLongestSample = 100e-6;

std::string_view transport_of(const Members& members) {
  if (members.size == 1) return "none";
  if (!members.uses_network) return "shm";
  for (int rank = 0; rank < members.size; ++rank) {
    if (rank != members.rank && members.flow(rank).is_neighbour) return "mixed";
  }
  return "ucx";
}

}  // namespace

Recorder::Recorder(Observer& observer, Meters& meters, const Members& members,
                   const Journal& journal, const Settings& settings)
    : observer_(observer),
      meters_(meters),
      is_teams_(settings.for_team),
      members_(members),
      journal_(journal),
      transport_(transport_of(members)),
      last_active_(observer.now()) {
  meters_.add(members.id, meter_);
  records_ = observer_.watch(*this, members, settings);
}

Entry Recorder::entry_for(const Job& job) {
  if (!records_) return {};
  auto& [algorithm, tally] = tallies_[static_cast<std::size_t>(job.collective())];
  if (tally == nullptr || algorithm != job.prepared.algorithm) {
    const Algorithm* used = job.prepared.algorithm;
    tally = &observer_.tally(job.collective(), used != nullptr ? used->name : "none", transport_);
    algorithm = used;
  }
  const Binding& buffers = job.binding;
  return {tally,
          {buffers.input.total * buffers.item_size, buffers.output.total * buffers.item_size}};
}

void Recorder::settle(Tally* next) {
  for (std::size_t link = 0; link < settled_.size() && current_ != nullptr; ++link) {
    current_->wire[link].sent += meter_[link].sent - settled_[link].sent;
    current_->wire[link].received += meter_[link].received - settled_[link].received;
  }
  settled_ = meter_;
  current_ = next;
}

// Reads the clock twice, to leave the cost of one reading out of the sample.
void Recorder::begin_sample() {
  const double before = observer_.now();
  sample_since_ = 2 * observer_.now() - before;
}

void Recorder::end_sample(const Entry& entry, bool done) {
  const double now = observer_.now();
  const double time = std::max(now - sample_since_, 0.0);
  Trace* trace = observer_.trace();
  const double estimate = time > kLongestSample ? time : time * sample_period_;
  until_sample_ = sample_period_ = trace != nullptr ? 1 : kSamplePeriod;
  entry.tally->seconds += estimate;
  observer_.in_calls().add(estimate);
  if (!is_teams_) observer_.waiting().add(estimate);
  if (trace != nullptr && done)
    trace->add_collective(track_, members_, entry, journal_.latest(), now - time, now);
}

void Recorder::begin(Job& job, bool counted) noexcept try {
  const bool tagged = is_tagged(job.collective());
  Flight& flight = tagged ? tagged_.emplace_back() : collective_;
  if (tagged) {
    job.flight = tagged_.size() - 1;
  } else {
    flight.entry = entry_for(job);
    if (!counted && records_) count(flight.entry);
  }
  flight.job = &job;
  flight.since = observer_.now();
  flight.waits_for.clear();
  const int peer = job.prepared.signature.root;
  if (tagged && peer >= 0 && peer != members_.rank) flight.waits_for = {peer};
  observer_.in_calls().enter(flight.since);
  if (!tagged && !is_teams_) observer_.waiting().enter(flight.since);
} catch (const std::exception&) {  // Out of memory, which must not lose the job.
}

double Recorder::land(const Flight& flight) {
  const double now = observer_.now();
  observer_.in_calls().leave(now);
  last_was_tagged_ = &flight != &collective_;
  if (!is_teams_ && !last_was_tagged_) observer_.waiting().leave(now);
  if (!is_teams_ && !ended_) observer_.note_activity(now);
  observer_.count_calls(last_was_tagged_ ? 1 : 0);
  usual_wait_.note(now - flight.since, now);
  if (flight.entry.tally != nullptr) flight.entry.tally->seconds += now - flight.since;
  last_active_ = now;
  number_by_then_ = journal_.latest().number;
  return now;
}

void Recorder::finish(const Job& job, bool succeeded) noexcept try {
  if (is_tagged(job.collective())) return finish_tagged(job, succeeded);
  if (collective_.job != &job) return;
  collective_.job = nullptr;
  const double now = land(collective_);
  if (Trace* trace = observer_.trace()) {
    trace->add_collective(track_, members_, collective_.entry, journal_.latest(), collective_.since,
                          now);
  }
} catch (const std::exception&) {  // Out of memory, which must not lose the job.
}

Recorder::Tagged Recorder::tagged_of(const Job& job) {
  const Binding& buffers = job.binding;
  return {job.collective(), job.prepared.signature.root, job.tag,
          std::max(buffers.input.total, buffers.output.total)};
}

Recorder::Flight* Recorder::flight_of(const Job& job) {
  return job.flight < tagged_.size() && tagged_[job.flight].job == &job ? &tagged_[job.flight]
                                                                        : nullptr;
}

// Only now are a receive's peer and length known.
void Recorder::finish_tagged(const Job& job, bool succeeded) {
  const bool sends = job.collective() == Collective::send;
  const Tagged call =
      sends ? tagged_of(job)
            : Tagged{Collective::receive, job.status.source, job.status.tag, job.status.bytes};
  const auto way = sends ? &Traffic::sent : &Traffic::received;
  const bool to_itself = call.peer == members_.rank;
  if (succeeded && !to_itself) tagged_traffic_.*way += call.bytes;

  Flight* flight = flight_of(job);
  if (flight == nullptr) return;
  const double since = flight->since, now = land(*flight);
  tagged_.back().job->flight = job.flight;
  std::swap(*flight, tagged_.back());
  tagged_.pop_back();
  if (!succeeded) return;
  last_tagged_ = call.collective;
  recent_tagged_[tagged_count_++ % recent_tagged_.size()] = call;
  if (!records_) return;

  const std::size_t link = to_itself ? 2 : members_.flow(call.peer).is_neighbour ? 1 : 0;
  Tally*& tally = tagged_tallies_[sends ? 1 : 0][link];
  if (tally == nullptr)
    tally = &observer_.tally(call.collective, "none", to_itself ? "none" : kLinkNames[link]);
  ++tally->calls;
  tally->seconds += now - since;
  tally->logical.*way += call.bytes;
  if (!to_itself) tally->wire[link].*way += call.bytes;
  if (Trace* trace = observer_.trace())
    trace->add_tagged(members_.name, *tally, call.peer, call.tag, call.bytes, since, now);
}

void Recorder::note_waits(std::span<const Wait> waits) {
  collective_.waits_for.clear();
  for (const Wait& wait : waits) {
    if (wait.job != nullptr && wait.job == collective_.job)
      collective_.waits_for.push_back(wait.rank);
  }
  std::vector<int>& ranks = collective_.waits_for;
  std::ranges::sort(ranks);
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
}

void Recorder::note_awaited() { awaited_at_ = observer_.now(); }

void Recorder::note_failure(const Error& error) noexcept try {
  observer_.note_failure(*this, members_, error);
} catch (const std::exception&) {  // Out of memory. The failure itself matters more.
}

bool Recorder::is_stalled() const {
  constexpr double kStall = 0.1;
  if (collective_.job == nullptr && (tagged_.empty() || is_teams_)) return false;
  const double now = observer_.now();
  if (collective_.job == nullptr)
    return is_awaited(now) && now - std::max(oldest_tagged()->since, moved_at_[1]) > kStall;
  const std::shared_ptr<Batch>& batch = collective_.job->completion->batch;
  return (is_awaited(now) || (batch && batch->callback_due)) &&
         now - std::max(collective_.since, moved_at_[0]) > kStall;
}

void Recorder::end() {
  if (std::exchange(ended_, true)) return;
  settle(nullptr);
  meters_.remove(members_.id);
  observer_.forget(*this);
}

Traffic Recorder::traffic() const {
  return {meter_[0].sent + meter_[1].sent + tagged_traffic_.sent,
          meter_[0].received + meter_[1].received + tagged_traffic_.received};
}

void Recorder::tick(double now) {
  settle(current_);
  const std::uint64_t number = journal_.latest().number;
  if (std::exchange(number_by_then_, number) != number) {
    last_active_ = now;
    last_was_tagged_ = false;
    if (!is_teams_) observer_.note_activity(now);
  }
  observer_.count_calls(number - std::exchange(number_at_tick_, number));
  for (std::size_t kind = 0; kind < has_moved.size(); ++kind) {
    if (std::exchange(has_moved[kind], false)) moved_at_[kind] = now;
  }
  const double passed = now - std::exchange(ticked_at_, now);
  if (!is_stalled()) return;
  for (const int rank : (collective_.job != nullptr ? collective_ : *oldest_tagged()).waits_for)
    observer_.add_stall(members_.flow(rank).id, passed);
}

const Recorder::Flight* Recorder::oldest_tagged() const {
  return tagged_.empty() ? nullptr : &*std::ranges::min_element(tagged_, {}, &Flight::since);
}

metrics::Activity Recorder::activity_of(const Flight& flight) const {
  constexpr std::size_t kLongestName = 64, kMostWaits = 16;
  const bool tagged = &flight != &collective_;
  const Record& latest = journal_.latest();
  metrics::Activity activity{
      members_.id,
      members_.name.substr(0, kLongestName),
      std::string(name_of_call(tagged ? flight.job->prepared.signature : latest.signature)),
      tagged ? 0 : latest.number,
      flight.job != nullptr ? flight.since : 0,
      {}};
  for (const int rank : flight.waits_for) {
    // A peer from a later init is not in the first communicator.
    const ProcessId peer = members_.flow(rank).id;
    const int first = observer_.first_rank_of(peer);
    const int shown = first >= 0 ? first : observer_.job_rank_of(peer);
    if (shown >= 0 && activity.under_way() && activity.waits_for.size() < kMostWaits)
      activity.waits_for.push_back(shown);
  }
  return activity;
}

void Recorder::list_activities(std::vector<metrics::Activity>& activities) const {
  activities.push_back(activity_of(collective_));
  if (const Flight* flight = oldest_tagged()) activities.push_back(activity_of(*flight));
}

}  // namespace ringlet::observe
