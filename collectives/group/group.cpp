// How a group takes calls and runs them. How it ends is in ending.cpp.
#include "collectives/group/group.hpp"

namespace ringlet {

Group::Group(Services& services, GroupSpec spec)
    : services_(services),
      configuration_(std::move(spec.configuration)),
      members_(std::move(spec.roster), std::move(spec.name)),
      parent_ranks_(spec.parent_ranks.empty() ? LostRanks(members_.size).present()
                                              : std::move(spec.parent_ranks)),
      preparer_(members_, configuration_->settings, configuration_->overrides,
                services.transport.buffers()),
      operation_(members_, services.mutex, services.transport.buffers(), &services.workers),
      matcher_(members_, services.mutex, services.transport.buffers(),
               [this](Job& job) { finish(job, nullptr); }),
      monitor_(members_, journal_, configuration_->settings, services.observer.root),
      recorder_(services.observer, services.transport.meters(), members_, journal_,
                configuration_->settings) {
  const auto control = services.membership.lock();
  recovery_.emplace(members_, configuration_->settings, services.membership.contacts());
  recovery_->own_timeout = monitor_.own_timeout = spec.timeout;
}

void Group::set_timeout(Duration timeout) {
  const auto control = services_.membership.lock();
  recovery_->own_timeout = monitor_.own_timeout = timeout;
}

template <class Function>
[[gnu::always_inline]] inline void Group::guarded(const Job* job, Function function) {
  try {
    function();
  } catch (const std::exception&) {
    fail_with_current_exception(job);
  }
}

Group::Start Group::try_repeat(const Call& call, int spins) {
  Repeat& repeat = repeat_for(call);
  if (first_ != nullptr || closing_ || failure_ || !repeat.take(call)) return Start::not_begun;
  const Job& job = repeat.job;
  const Record& record = journal_.begin(job.prepared.signature, job.prepared.digest);
  recorder_.begin_repeat(repeat.entry);
  bool done = false;
  guarded(&job, [&] { done = operation_.run_short(job, repeat.steps, record.history, spins); });
  recorder_.end_repeat(repeat.entry, done);
  if (!done) return Start::begun;
  journal_.finish();
  return Start::done;
}

void Group::prepare_rest(const Call& call, Start start, Job& job) {
  if (start == Start::begun) {
    job = repeat_for(call).job;
    if (failure_) return;
    operation_.resume(job);
    recorder_.begin(job, true);
    running_ = true;
    return;
  }
  preparer_.prepare(call, job);
  if (call.collective == Collective::allreduce && call.root == kVoteRoot) {
    job.prepared.signature.root = kVoteRoot;
    job.prepared.digest = job.prepared.signature.digest();
  }
  if (first_ != nullptr || ended_ || !Repeat::is_plain(call) || shape_of(call.collective).listed) {
    return;
  }
  if (std::vector<ReadyStep> steps = operation_.short_steps(job); !steps.empty())
    repeat_for(call) = {call, job, std::move(steps), members_.rank, recorder_.entry_for(job)};
}

void Group::require_open() {
  if (failure_) {
    reported_ = true;
    throw Error(*failure_);
  }
  if (closing_) ringlet::fail(ErrorCode::invalid_argument, "\"{}\" is closed", members_.name);
}

void Group::submit(std::span<Job> jobs, Completion& completion) {
  if (closing_ || failure_) std::ranges::for_each(jobs, &Job::note_failure);
  require_open();
  completion.pending = jobs.size();
  for (Job& job : jobs) {
    job.completion = &completion;
    job.next = nullptr;
    job.since.reset();
    if (failure_) {
      finish(job, &*failure_);
    } else if (is_tagged(job.collective())) {
      job.since = services_.now;
      recorder_.begin(job);
      guarded(&job, [&] { matcher_.submit(job); });
    } else {
      (first_ == nullptr ? first_ : last_->next) = &job;
      last_ = &job;
    }
  }
}

void Group::withdraw(std::span<Job> jobs) {
  for (Job& job : jobs) {
    if (job.collective() != Collective::receive || !matcher_.withdraw(job)) continue;
    const Error error(ErrorCode::aborted,
                      monitor_.describe(&job) + ": withdrawn before it matched");
    finish(job, &error);
  }
}

void Group::withdraw_all() {
  for (Job* job : matcher_.jobs()) withdraw({job, 1});
}

void Group::finish(Job& job, const Error* error) {
  if (error != nullptr) job.note_failure();
  job.claim.reset();
  recorder_.finish(job, error == nullptr);
  Completion& completion = *job.completion;
  if (error != nullptr && !completion.error) completion.error = *error;
  if (--completion.pending == 0 && completion.batch)
    services_.finished.push_back(std::move(completion.batch));
}

std::vector<Job*> Group::jobs() const {
  std::vector<Job*> all = matcher_.jobs();
  for (Job* job = first_; job != nullptr; job = job->next) all.push_back(job);
  return all;
}

GroupSpec Group::derive(std::span<const int> ranks, std::uint64_t key, std::string_view kind) {
  require_open();
  std::vector<bool> listed(members_.size);
  for (const int rank : ranks) {
    if (rank < 0 || rank >= members_.size || listed[rank]) {
      ringlet::fail(ErrorCode::invalid_argument,
                    "{} of \"{}\": the member {} is listed twice or is not one of the {} ranks",
                    kind, members_.name, rank, members_.size);
    }
    listed[rank] = true;
    key = mix(key, rank);
  }
  if (!listed[members_.rank]) {
    ringlet::fail(ErrorCode::invalid_argument, "{} of \"{}\": rank {} is no member", kind,
                  members_.name, members_.rank);
  }
  const std::uint64_t number = ++derived_[key];
  return spec_for({ranks.begin(), ranks.end()}, mix(key, number),
                  fmt::format("{}/{}{}", members_.name, kind, number));
}

GroupSpec Group::spec_for(std::vector<int> ranks, std::uint64_t id, std::string name) const {
  Roster roster{mix(members_.id, id), -1, {}};
  for (const int rank : ranks) {
    if (rank == members_.rank) roster.rank = static_cast<int>(roster.members.size());
    roster.members.push_back(members_[rank]);
  }
  return {std::move(roster), std::move(name), configuration_, std::move(ranks),
          monitor_.own_timeout};
}

bool Group::advance() {
  if (ended_ || std::exchange(driven_, true)) return false;
  bool moved = false;
  try {
    if (first_ != nullptr) guarded(first_, [&] { moved = advance_collectives(); });
    recorder_.has_moved[0] |= moved;
    if (matcher_.busy() && !failure_) {
      guarded(nullptr, [&] {
        if (matcher_.advance()) moved = recorder_.has_moved[1] = true;
      });
    }
  } catch (...) {  // The thread is being cancelled.
    driven_ = false;
    abort("its call was interrupted");
    throw;
  }
  driven_ = false;
  if (remote_failure_ && !(moved && has_jobs())) fail(explain(*remote_failure_));
  if (closing_ && !failure_ && !has_jobs() && !monitor_.leaving())
    guarded(nullptr, [&] { monitor_.leave(); });
  if (failure_ || monitor_.has_left()) end();
  return moved || ended_;
}

inline bool Group::advance_collectives() {
  Job& job = *first_;
  if (!std::exchange(running_, true)) {
    recorder_.begin(job);
    const std::uint64_t history =
        journal_.begin(job.prepared.signature, job.prepared.digest).history;
    seed_ = job.seed != 0 ? job.seed : history;
    if (job.script) {
      sequence_ = job.script(seed_);
      begin_phase();
    } else {
      operation_.begin({&job.prepared, &job.binding, history, seed_});
    }
  }
  bool moved = operation_.advance();
  if (!operation_.done()) return moved;
  // A script that has run to its end has changed its error feedback, so its call must succeed.
  if (job.script && (failure_ || begin_phase())) return true;
  operation_.end();
  sequence_ = {};
  journal_.finish();
  running_ = false;
  first_ = job.next;
  finish(job, nullptr);
  return true;
}

// Begins the script's next phase, or returns false if there is none. All phases can carry the
// call's label, since channels keep their messages in order.
bool Group::begin_phase() {
  operation_.end();
  const Phase* phase = [&] {
    const Unlocked working(services_.mutex);
    return sequence_.next();
  }();
  if (phase == nullptr) return false;
  seed_ = phase->call.seed != 0 ? phase->call.seed : mix(seed_, 1);
  preparer_.prepare(*phase, phase_plan_, phase_binding_);
  operation_.begin(
      {&phase_plan_, &phase_binding_, journal_.latest().history, seed_, phase->dropped});
  return true;
}

void Group::on_post(const Post& post) {
  const int rank = members_.rank_of(post.from);
  if (rank < 0) return;
  if (post.flaw != Flaw::none)
    return fail(monitor_.explain(post.flaw, rank, running_ ? first_ : nullptr));
  guarded(nullptr, [&] {
    if (post.header.kind == Kind::tagged)
      return matcher_.on_message(rank, static_cast<std::int64_t>(post.header.label), post.bytes);
    const auto notice = unpack<Notice>(post.bytes);
    const std::string_view body = std::string_view(post.bytes).substr(sizeof notice);
    if (notice != Notice::report) return matcher_.on_notice(rank, notice, body);
    const auto report = unpack<Report>(body);
    if (report.leaving != 0) {
      const auto control = services_.membership.lock();
      recovery_->excuse(rank);
    }
    monitor_.on_report(rank, report);
  });
}

std::optional<WaitRoot> Group::root_of_waits() const {
  if (failure_ || ended_ || !recorder_.is_stalled()) return std::nullopt;
  return monitor_.root_of_waits();
}

void Group::tell_waiters() {
  if (!failure_ && !ended_ && !driven_) guarded(nullptr, [&] { monitor_.tell_waiters(); });
}

void Group::tick(bool is_awaited) {
  if (is_awaited) recorder_.note_awaited();
  if (failure_ || ended_ || remote_failure_ || driven_) return;
  guarded(nullptr, [&] {
    std::vector<Wait> waits;
    if (running_) operation_.list_waits(first_, waits);
    matcher_.list_waits(waits);
    recorder_.note_waits(waits);
    monitor_.judge(std::move(waits), services_.now);
  });
  const auto control = services_.membership.lock();
  recovery_->await(monitor_.awaited(services_.now));
}

}  // namespace ringlet
