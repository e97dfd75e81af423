#include "collectives/monitor.hpp"

#include "base/text.hpp"

namespace ringlet {
namespace {

using namespace std::chrono_literals;

constexpr Duration kPatience = 100ms;  // Shorter waits are everyday.
constexpr Duration kDisputeTime = 2s;  // For the reports to explain a message that does not fit.
constexpr Duration kRollCallTime = 400ms;

bool is_collective(const Job* job) { return job != nullptr && !is_tagged(job->collective()); }

}  // namespace

void Monitor::on_report(int rank, const Report& theirs) {
  Report& known = reports_[rank];
  if (theirs.record.number >= known.record.number) known = theirs;
  if (const auto watch = watches_.find(rank); watch != watches_.end())
    watch->second.answered = true;
  compare(rank, theirs.record);
  if (theirs.wants_answer != 0) {
    Report answer = report();
    answer.knows_you_leave = theirs.leaving;
    members_.notify(rank, Notice::report, answer);
  }
  if (leaving_ && theirs.finished >= journal_.finished() &&
      (theirs.knows_you_leave != 0 || theirs.leaving != 0)) {
    std::erase(unconfirmed_, rank);
  }
}

// Where the histories differ and the calls do not, the two ranks walk back by turns.
void Monitor::compare(int rank, const Record& theirs) {
  const Record* mine = journal_.find(theirs.number);
  if (mine == nullptr || mine->history == theirs.history) return;
  const Signature& ours = mine->signature;
  if (ours != theirs.signature) {
    throw Error(
        ErrorCode::mismatch,
        fmt::format("{} #{} on \"{}\": {} passed {}, {} passed {}", name_of(ours.collective),
                    mine->number, members_.name, members_.describe(rank),
                    ringlet::describe(theirs.signature, ours), members_.describe(members_.rank),
                    ringlet::describe(ours, theirs.signature)),
        {rank, members_.rank});
  }
  const Record* earlier = journal_.find(theirs.number - 1);
  if (earlier == nullptr) {
    blame(ErrorCode::mismatch, nullptr, {rank},
          fmt::format("made other calls than rank {} before #{}", members_.rank, theirs.number));
  }
  members_.notify(rank, Notice::report, Report{*earlier});
}

void Monitor::ask(int rank) {
  Report question = report();
  question.wants_answer = 1;
  members_.notify(rank, Notice::report, question);
}

void Monitor::check_links() {
  for (auto& [rank, watch] : watches_) watch.broken = members_.peer(rank).link().check_health();
}

void Monitor::judge(std::vector<Wait> waits, Duration now) {
  for (const int rank : unconfirmed_) waits.push_back({rank, nullptr});
  judge_deadline(waits, now);
  resolve_any_source(waits);

  std::map<int, Watch> watched;
  for (const Wait& wait : waits) {
    if (wait.rank == members_.rank) continue;
    auto old = watches_.extract(wait.rank);
    judge_rank(wait,
               watched.try_emplace(wait.rank, old ? old.mapped() : Watch{now, now}).first->second,
               now);
  }
  watches_ = std::move(watched);
}

// Such a receive waits for every rank that is still there, and is hopeless once none is.
void Monitor::resolve_any_source(std::vector<Wait>& waits) const {
  const auto any = std::ranges::find(waits, kAnySource, &Wait::rank);
  if (any == waits.end()) return;
  Job* job = any->job;
  std::erase_if(waits, [](const Wait& wait) { return wait.rank == kAnySource; });
  std::vector<int> gone;
  for (int rank = 0; rank < members_.size; ++rank) {
    if (rank == members_.rank) continue;
    // A remote rank says no goodbye to one that it never talked to.
    const Peer& peer = members_.peer(rank);
    const bool stranger_left =
        !peer.is_neighbour && peer.heard == 0 && !peer.link().check_health().empty();
    has_gone(rank) || stranger_left ? gone.push_back(rank) : waits.push_back({rank, job});
  }
  if (!gone.empty() && std::ssize(gone) == members_.size - 1)
    blame(ErrorCode::peer_lost, job, gone, "left");
}

void Monitor::judge_rank(const Wait& wait, Watch& watch, Duration now) {
  const Peer& peer = members_.peer(wait.rank);
  const std::uint64_t finished = report_of(wait.rank).finished;
  // A rank that did this call and left owes us nothing, unless its call was another.
  const bool did_its_part = is_collective(wait.job) && finished >= journal_.latest().number;
  if (has_gone(wait.rank) && !did_its_part) {
    const bool known = report_of(wait.rank).leaving != 0;
    if (!known && wait.job == nullptr) return void(std::erase(unconfirmed_, wait.rank));
    blame(ErrorCode::peer_lost, wait.job, {wait.rank},
          known ? fmt::format("left after {} collectives", finished) : "left");
  }
  if (!watch.broken.empty() && !wait.disputed)
    blame(ErrorCode::peer_lost, wait.job, {wait.rank}, watch.broken);

  if ((wait.disputed || has_gone(wait.rank)) && !watch.disputed_since) {
    watch.disputed_since = now;
    ask(wait.rank);
  }
  if (watch.disputed_since && now - *watch.disputed_since > kDisputeTime) {
    blame(ErrorCode::mismatch, wait.job, {wait.rank}, "made another call");
  }

  if (std::exchange(watch.messages_heard, peer.heard) != peer.heard) watch.last_heard = now;
  if (settings_.peer_timeout > 0s && now - watch.last_heard > settings_.peer_timeout) {
    blame(ErrorCode::peer_lost, wait.job, {wait.rank},
          fmt::format("has been silent for {} (RINGLET_PEER_TIMEOUT)",
                      format_duration(settings_.peer_timeout)));
  }
  // While leaving, every answer short of the last is followed by a new question.
  const bool due = watch.last_asked ? now - *watch.last_asked >= settings_.heartbeat
                                    : now - watch.since >= std::min(kPatience, settings_.heartbeat);
  if ((due || (leaving_ && (watch.answered || !watch.last_asked))) && !peer.has_backlog()) {
    watch.last_asked = now;
    watch.answered = false;
    ask(wait.rank);
  }
}

// The rank waited for may itself be waiting, so a roll call finds those that never came.
void Monitor::judge_deadline(std::span<const Wait> waits, Duration now) {
  const Wait* overdue = nullptr;
  for (const Wait& wait : waits) {
    std::optional<Duration>& since = wait.job != nullptr ? wait.job->since : leaving_since_;
    if (!since) since = now;
    if (settings_.timeout > 0s && now - *since > settings_.timeout && overdue == nullptr)
      overdue = &wait;
  }
  if (overdue == nullptr) return roll_call_since_.reset();

  std::vector<int> absent;
  if (is_collective(overdue->job)) {
    for (int rank = 0; rank < members_.size; ++rank) {
      if (rank == members_.rank) continue;
      if (!roll_call_since_) ask(rank);
      if (report_of(rank).record.number < journal_.latest().number) absent.push_back(rank);
    }
    if (!roll_call_since_) roll_call_since_ = now;
    if (now - *roll_call_since_ < kRollCallTime) return;
  }
  const std::string limit =
      fmt::format("within {} (RINGLET_TIMEOUT)", format_duration(settings_.timeout));
  if (!absent.empty())
    blame(ErrorCode::timeout, overdue->job, absent, "did not make the call " + limit);
  if (overdue->rank == kAnySource)
    blame(ErrorCode::timeout, overdue->job, {}, "no message came " + limit);
  blame(ErrorCode::timeout, overdue->job, {overdue->rank}, "did not finish its part " + limit);
}

// With its successor among them, all ranks' calls are compared, also where they never met.
void Monitor::leave() {
  leaving_ = true;
  const int size = members_.size;
  if (journal_.finished() > 0) {
    members_.partners[(members_.rank + 1) % size] = true;
    members_.partners[(members_.rank + size - 1) % size] = true;
  }
  for (int rank = 0; rank < size; ++rank) {
    if (!members_.partners[rank] || rank == members_.rank) continue;
    const Report& theirs = report_of(rank);
    compare(rank, theirs.record);
    if (theirs.leaving == 0 || theirs.finished < journal_.finished()) unconfirmed_.push_back(rank);
    ask(rank);
  }
}

void Monitor::spread(const Error& error) {
  const int size = members_.size;
  for (int distance = 1; distance < size; distance *= 2) {
    members_.partners[(members_.rank + distance) % size] = true;
    members_.partners[(members_.rank + size - distance) % size] = true;
  }
  for (int rank = 0; rank < size; ++rank) {
    if (!members_.partners[rank] || rank == members_.rank) continue;
    members_.notify(rank, Notice::failure, Failure::of(error));
  }
}

const Report& Monitor::report_of(int rank) const {
  static constexpr Report kNone;
  const auto found = reports_.find(rank);
  return found == reports_.end() ? kNone : found->second;
}

bool Monitor::has_gone(int rank) const {
  return report_of(rank).leaving != 0 || members_.peer(rank).said_goodbye;
}

std::string Monitor::describe(const Job* job) const {
  if (job == nullptr) return fmt::format("{}\"{}\"", leaving_ ? "closing " : "", members_.name);
  const std::string detail = is_collective(job)    ? fmt::format("#{}", journal_.latest().number)
                             : job->tag == kAnyTag ? "with any tag"
                                                   : fmt::format("with tag {}", job->tag);
  return fmt::format("{} {} on \"{}\"", name_of(job->collective()), detail, members_.name);
}

void Monitor::blame(ErrorCode code, const Job* job, std::vector<int> ranks,
                    std::string_view what) const {
  constexpr std::size_t kMostNamed = 8;
  std::vector<std::string> names;
  for (const int rank : std::span(ranks).first(std::min(ranks.size(), kMostNamed))) {
    names.push_back(members_.describe(rank));
  }
  if (ranks.size() > kMostNamed)
    names.push_back(fmt::format("and {} more", ranks.size() - kMostNamed));
  const std::string text = fmt::format("{}: {}{}{}", describe(job), fmt::join(names, ", "),
                                       names.empty() ? "" : " ", what);
  throw Error(code, text, std::move(ranks));
}

}  // namespace ringlet
