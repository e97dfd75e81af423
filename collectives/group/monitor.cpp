#include "collectives/group/monitor.hpp"

#include "base/text.hpp"

namespace ringlet {
namespace {

using namespace std::chrono_literals;

constexpr Duration kPatience = 100ms;  // Shorter waits are normal, and cause no report.
constexpr Duration kDisputeTime = 2s;  // For the reports to explain a message that does not fit.
constexpr Duration kRollCallTime = 400ms;
constexpr Duration kTimeToHearOfADeath = 250ms;
constexpr Duration kTimeToMend = 10s;  // The least time that a data connection gets to recover.

bool is_collective(const Job* job) { return job != nullptr && !is_tagged(job->collective()); }

bool is_vote(const Signature& signature) { return signature.root == kVoteRoot; }

std::string what_it_did(const Signature& signature, const Signature& other) {
  if (is_vote(signature)) return "called agree or shrink";
  if (is_vote(other)) return fmt::format("called {}", name_of(signature.collective));
  return "passed " + describe(signature, other);
}

}  // namespace

void Monitor::on_report(int rank, const Report& theirs) {
  Report& known = reports_[rank];
  if (theirs.record.number >= known.record.number) known = theirs;
  if (const auto watch = watches_.find(rank); watch != watches_.end()) {
    watch->second.answered = true;
    watch->second.unanswered_since.reset();
    watch->second.root = theirs.root;
  }
  compare(rank, theirs.record);
  if (theirs.wants_answer != 0) {
    Report answer = report();
    answer.knows_you_leave = theirs.leaving;
    answer.root = root_;
    if (theirs.leaving == 0) askers_[rank] = now_;
    members_.notify(rank, Notice::report, answer);
  }
  if (leaving_ && theirs.finished >= journal_.finished() &&
      (theirs.knows_you_leave != 0 || theirs.leaving != 0)) {
    std::erase(unconfirmed_, rank);
  }
}

// Throws on a mismatch. If the histories differ but this call is the same, an earlier call
// differed. The two ranks then take turns to send the record before, until they find that call.
void Monitor::compare(int rank, const Record& theirs) {
  const Record* mine = journal_.find(theirs.number);
  if (mine == nullptr || mine->history == theirs.history) return;
  const Signature& ours = mine->signature;
  if (ours != theirs.signature) {
    throw Blame(
        ErrorCode::mismatch,
        fmt::format("{} #{} on \"{}\": {} {}, {} {}", name_of_call(ours), mine->number,
                    members_.name, members_.describe(rank), what_it_did(theirs.signature, ours),
                    members_.describe(members_.rank), what_it_did(ours, theirs.signature)),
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
  question.root = root_;
  members_.notify(rank, Notice::report, question);
}

void Monitor::judge(std::vector<Wait> waits, Duration now) {
  now_ = now;
  for (const int rank : unconfirmed_) waits.push_back({rank, nullptr});
  judge_deadline(waits, now);
  resolve_any_source(waits, now);

  std::map<int, Watch> watched;
  for (const Wait& wait : waits) {
    if (wait.rank == members_.rank || cause_may_follow(wait.rank, now)) continue;
    auto old = watches_.extract(wait.rank);
    judge_rank(wait, watched.try_emplace(wait.rank, old ? old.mapped() : Watch{now}).first->second,
               now);
  }
  watches_ = std::move(watched);
}

std::vector<int> Monitor::awaited(Duration now) const {
  std::vector<int> ranks;
  for (const auto& [rank, watch] : watches_) {
    if (now - watch.since >= kPatience) ranks.push_back(rank);
  }
  return ranks;
}

WaitRoot Monitor::root_of_waits() const {
  constexpr std::uint32_t kMostHops = 1 << 16;
  WaitRoot nearest;
  for (const auto& [rank, watch] : watches_) {
    const Flow& flow = members_.flow(rank);
    const bool is_silent =
        now_ - watch.unanswered_since.value_or(now_) > 1s + 2 * flow.news().round_trip;
    WaitRoot root = is_silent ? WaitRoot::at(flow.id, flow.host_name) : watch.root;
    if (++root.hops < kMostHops && root.is_nearer_than(nearest)) nearest = root;
  }
  return nearest;
}

void Monitor::tell_waiters() {
  std::erase_if(askers_,
                [&](const auto& asker) { return now_ - asker.second > 2 * settings_.heartbeat; });
  Report news = report();
  news.root = root_;
  for (const auto& [rank, time] : askers_) {
    if (!leaving_ && !members_.flow(rank).has_backlog())
      members_.notify(rank, Notice::report, news);
  }
}

/// Names the root of the waits, for a timeout's error. Empty if the root is unknown, or is the one
/// rank that the error names anyway.
std::string Monitor::describe_root(std::span<const int> named) const {
  WaitRoot root = root_of_waits();
  for (const int rank : named) {
    if (root.process == 0) root = report_of(rank).root;
  }
  const int rank = members_.rank_of(root.process);
  if (root.process == 0 || (named.size() == 1 && named[0] == rank) || (rank < 0 && root.rank < 0))
    return {};
  return fmt::format("; the waits lead to {}, which waits for nobody",
                     rank >= 0
                         ? members_.describe(rank)
                         : fmt::format("rank {} of the job ({})", root.rank, root.host_name()));
}

// A receive from any source waits for every rank that is still there, and fails once none is.
void Monitor::resolve_any_source(std::vector<Wait>& waits, Duration now) {
  const auto any = std::ranges::find(waits, kAnySource, &Wait::rank);
  if (any == waits.end()) return;
  Job* job = any->job;
  std::erase_if(waits, [](const Wait& wait) { return wait.rank == kAnySource; });
  std::vector<int> gone;
  for (int rank = 0; rank < members_.size; ++rank) {
    if (rank == members_.rank) continue;
    if (cause_may_follow(rank, now)) continue;
    const bool left = has_gone(rank) || members_.flow(rank).news().may_have_left;
    left ? gone.push_back(rank) : waits.push_back({rank, job});
  }
  if (!gone.empty() && std::ssize(gone) == members_.size - 1)
    blame(ErrorCode::peer_lost, job, gone, "left");
}

void Monitor::judge_rank(const Wait& wait, Watch& watch, Duration now) {
  const Flow& flow = members_.flow(wait.rank);
  const std::uint64_t finished = report_of(wait.rank).finished;
  // A rank that did this call and left owes us nothing, unless its call was another.
  const bool did_its_part = is_collective(wait.job) && finished >= journal_.latest().number;
  const bool known = report_of(wait.rank).leaving != 0;
  if (wait.job == nullptr && !known && (has_gone(wait.rank) || flow.news().may_have_left))
    return void(std::erase(unconfirmed_, wait.rank));
  if (has_gone(wait.rank) && !did_its_part) {
    blame(ErrorCode::peer_lost, wait.job, {wait.rank},
          known ? fmt::format("left after {} collectives", finished) : "left");
  }
  if (const auto fault = flow.fault(std::max(settings_.peer_timeout, kTimeToMend)); !fault.empty())
    blame(ErrorCode::system, wait.job, {wait.rank}, fault);

  if ((wait.cause != Wait::late || has_gone(wait.rank)) && !watch.disputed_since) {
    watch.disputed_since = now;
    ask(wait.rank);
  }
  if (watch.disputed_since && now - *watch.disputed_since > kDisputeTime) {
    if (wait.cause == Wait::unreadable)
      blame(ErrorCode::system, wait.job, {wait.rank}, "lent memory that cannot be read from here");
    if (wait.cause == Wait::disputed || has_gone(wait.rank))
      blame(ErrorCode::mismatch, wait.job, {wait.rank}, "made another call");
  }

  // While leaving, every answer short of the last is followed by a new question.
  const bool due = watch.last_asked ? now - *watch.last_asked >= settings_.heartbeat
                                    : now - watch.since >= std::min(kPatience, settings_.heartbeat);
  if ((due || (leaving_ && (watch.answered || !watch.last_asked))) && !flow.has_backlog()) {
    watch.last_asked = now;
    watch.answered = false;
    if (!watch.unanswered_since) watch.unanswered_since = now;
    ask(wait.rank);
  }
}

// The rank waited for may itself be waiting, so a roll call finds those that never came.
void Monitor::judge_deadline(std::span<const Wait> waits, Duration now) {
  const Duration timeout = own_timeout.value_or(settings_.timeout);
  const Wait* overdue = nullptr;
  for (const Wait& wait : waits) {
    std::optional<Duration>& since = wait.job != nullptr ? wait.job->since : leaving_since_;
    if (!since) since = now;
    if (timeout > 0s && now - *since > timeout && overdue == nullptr) overdue = &wait;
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
  const std::string limit = fmt::format("within {} (RINGLET_TIMEOUT)", format_duration(timeout));
  if (!absent.empty())
    blame(ErrorCode::timeout, overdue->job, absent,
          "did not make the call " + limit + describe_root(absent));
  if (overdue->rank == kAnySource)
    blame(ErrorCode::timeout, overdue->job, {}, "no message came " + limit);
  blame(ErrorCode::timeout, overdue->job, {overdue->rank},
        "did not finish its part " + limit + describe_root({&overdue->rank, 1}));
}

// Besides its partners, a rank tells the ranks before and after it in the ring, so that they stop
// watching it. That also compares the calls of all ranks, even of those that exchanged no data.
void Monitor::leave() {
  leaving_ = true;
  const int size = members_.size;
  for (const int step : {1, size - 1}) members_.partners[(members_.rank + step) % size] = true;
  for (int rank = 0; rank < size; ++rank) {
    if (!members_.partners[rank] || rank == members_.rank) continue;
    const Report& theirs = report_of(rank);
    compare(rank, theirs.record);
    if (theirs.leaving == 0 || theirs.finished < journal_.finished()) unconfirmed_.push_back(rank);
    ask(rank);
  }
}

const Report& Monitor::report_of(int rank) const {
  static constexpr Report kNone;
  const auto found = reports_.find(rank);
  return found == reports_.end() ? kNone : found->second;
}

bool Monitor::has_gone(int rank) const {
  return report_of(rank).leaving != 0 || members_.flow(rank).news().said_goodbye;
}

// A rank that exits with no report may have failed. One that closes in good order may have heard of
// a death on another communicator. Such news takes another path than a goodbye, and may come later.
bool Monitor::cause_may_follow(int rank, Duration now) {
  const Duration wait = report_of(rank).leaving == 0 ? kDisputeTime : kTimeToHearOfADeath;
  return has_gone(rank) && now - goodbyes_.try_emplace(rank, now).first->second < wait;
}

std::string Monitor::describe(const Job* job) const {
  if (job == nullptr) return fmt::format("{}\"{}\"", leaving_ ? "closing " : "", members_.name);
  const std::string detail = is_collective(job)    ? fmt::format("#{}", journal_.latest().number)
                             : job->tag == kAnyTag ? "with any tag"
                                                   : fmt::format("with tag {}", job->tag);
  return fmt::format("{} {} on \"{}\"", name_of_call(job->prepared.signature), detail,
                     members_.name);
}

Error Monitor::explain(Flaw flaw, int sender, const Job* job) const {
  const int culprit = flaw == Flaw::no_memory ? members_.rank : sender;
  const std::string what =
      flaw == Flaw::no_memory
          ? fmt::format("has no memory for a message from rank {} (RINGLET_MEMORY)", sender)
      : flaw == Flaw::withdrawn ? "has expelled this process"
                                : "sent a damaged message";
  return {flaw == Flaw::withdrawn ? ErrorCode::peer_lost : ErrorCode::system,
          fmt::format("{}: {} {}", describe(job), members_.describe(culprit), what),
          {culprit}};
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
  throw Blame(code, text, std::move(ranks));
}

}  // namespace ringlet
