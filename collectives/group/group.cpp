#include "collectives/group/group.hpp"

#include "base/log.hpp"
#include "collectives/runtime/runtime.hpp"

namespace ringlet {

Context::Context(Runtime& runtime, Roster roster, std::string name,
                 std::shared_ptr<const Configuration> configuration)
    : runtime_(runtime),
      configuration_(std::move(configuration)),
      members_(std::move(roster), std::move(name)),
      preparer_(members_, configuration_->settings, configuration_->overrides,
                runtime.transport().buffers()),
      operation_(members_, preparer_, runtime.transport().buffers()),
      matcher_(members_, [this](Job& job) { finish(job, nullptr); }),
      monitor_(members_, journal_, configuration_->settings),
      recovery_(members_, configuration_->settings, runtime.transport()),
      recorder_(runtime.observer(), runtime.transport().meters(), members_, journal_,
                configuration_->settings),
      parent_ranks_(recovery_.lost_ranks().present()) {}

inline void Context::finish(Job& job, const Error* error) {
  if (error != nullptr) job.note_failure();
  recorder_.finish(job, error == nullptr);
  runtime_.finish(job, error);
}

template <class Function>
void Context::guarded(Function function) {
  try {
    function();
  } catch (const Error& error) {
    give_up(error);
  } catch (const std::exception& error) {
    give_up({ErrorCode::system,
             fmt::format("{}: {} on {}", monitor_.describe(first_), error.what(),
                         members_.describe(members_.rank)),
             {members_.rank}});
  }
}

template <class Function>
void Context::naming(const Job* job, Function function) {
  try {
    function();
  } catch (const Error& error) {
    throw Error(error.code(), monitor_.describe(job) + ": " + error.what(), error.ranks());
  }
}

void Context::aim_shortcut(const Call& call, const Job& job) {
  Shortcut& shortcut = shortcut_for(call);
  if (ended_ || shortcut.takes(call) || !Shortcut::suits(call, job, members_)) return;
  shortcut.entry = recorder_.entry_for(job);
  shortcut.aim(call, job, members_);
}

void Context::resume(const Call& call, std::size_t steps_left, Job& job) {
  job.prepared = shortcut_for(call).prepared();
  bind(call, members_.rank, members_.size, job.prepared.plan->blocks, job.binding);
  operation_.begin(job, journal_.latest().history, job.prepared.plan->steps.size() - steps_left);
  recorder_.begin(job, true);
  running_ = true;
}

void Context::refuse_call() {
  if (!failure_) fail(ErrorCode::invalid_argument, "\"{}\" is closed", members_.name);
  reported_ = true;
  throw Error(*failure_);
}

void Context::submit(std::span<Job> jobs, Completion& completion) {
  if (closing_ || ended_) {
    std::ranges::for_each(jobs, &Job::note_failure);
    refuse_call();
  }
  completion.pending = jobs.size();
  for (Job& job : jobs) {
    job.completion = &completion;
    job.next = nullptr;
    job.since.reset();
    if (failure_) {
      finish(job, &*failure_);
    } else if (is_tagged(job.collective())) {
      recorder_.begin(job);
      guarded([&] { naming(&job, [&] { matcher_.submit(job); }); });
    } else {
      (first_ == nullptr ? first_ : last_->next) = &job;
      last_ = &job;
    }
  }
}

void Context::withdraw(const Completion* completion) {
  for (Job* job : matcher_.withdraw(completion)) {
    const Error error(ErrorCode::aborted, monitor_.describe(job) + ": withdrawn before it matched");
    finish(*job, &error);
  }
}

std::shared_ptr<Context> Context::derive(std::span<const int> ranks, std::uint64_t key,
                                         std::string_view kind) {
  if (closing_ || ended_) refuse_call();
  std::vector<bool> listed(members_.size);
  for (const int rank : ranks) {
    if (rank < 0 || rank >= members_.size || listed[rank]) {
      fail(ErrorCode::invalid_argument,
           "{} of \"{}\": the member {} is listed twice or is not one of the {} ranks", kind,
           members_.name, rank, members_.size);
    }
    listed[rank] = true;
    key = mix(key, rank);
  }
  if (!listed[members_.rank]) {
    fail(ErrorCode::invalid_argument, "{} of \"{}\": rank {} is no member", kind, members_.name,
         members_.rank);
  }
  const std::uint64_t number = ++derived_[key];
  return make_child(ranks, mix(key, number), fmt::format("{}/{}{}", members_.name, kind, number));
}

std::shared_ptr<Context> Context::make_child(std::span<const int> ranks, std::uint64_t id,
                                             std::string name) {
  Roster roster{mix(members_.id, id), -1, {}};
  for (const int rank : ranks) {
    if (rank == members_.rank) roster.rank = static_cast<int>(roster.members.size());
    roster.members.push_back(members_[rank]);
  }
  auto child = runtime_.add(std::move(roster), std::move(name), configuration_);
  child->parent_ranks_.assign(ranks.begin(), ranks.end());
  child->recovery_.inherit(recovery_);
  return child;
}

bool Context::advance() {
  bool moved = is_voting() && recover();
  if (ended_) return moved;
  guarded([&] {
    if (first_ != nullptr) naming(first_, [&] { moved = advance_collectives(); });
    if (matcher_.busy()) naming(nullptr, [&] { moved |= matcher_.advance(); });
    if (!closing_ || has_jobs()) return;
    if (!monitor_.leaving()) monitor_.leave();
    if (!monitor_.has_left()) return;
    end();
    retire();
  });
  return moved || ended_;
}

inline bool Context::advance_collectives() {
  Job& job = *first_;
  if (!running_) {
    running_ = true;
    recorder_.begin(job);
    operation_.begin(job, journal_.begin(job.prepared.signature, job.prepared.digest).history);
  }
  const bool moved = operation_.advance();
  if (operation_.done()) {
    operation_.end();
    journal_.finish();
    running_ = false;
    first_ = job.next;
    finish(job, nullptr);
  }
  return moved;
}

void Context::on_post(const Post& post) {
  const int rank = members_.rank_of(post.from);
  if (rank < 0) return;
  guarded([&] {
    if (post.header.kind == Kind::notice) {
      const auto notice = unpack<Notice>(post.bytes);
      on_notice(rank, notice, std::string_view(post.bytes).substr(sizeof notice));
    } else if (!ended_) {
      const auto tag = static_cast<std::int64_t>(post.header.label);
      naming(nullptr, [&] { matcher_.on_message(rank, tag, post.bytes); });
    }
  });
}

void Context::on_notice(int rank, Notice notice, std::string_view body) {
  if (notice == Notice::vote_state) return recovery_.on_vote_state(rank, unpack<VoteState>(body));
  if (notice == Notice::failure) {
    const auto failure = unpack<Failure>(body);
    if (recovery_.on_failure(rank, failure)) give_up({failure.code, failure.text, failure.ranks});
  } else if (notice == Notice::report) {
    const auto report = unpack<Report>(body);
    if (report.leaving != 0) recovery_.excuse(rank);
    if (!ended_) return monitor_.on_report(rank, report);
    if (report.wants_answer != 0) members_.notify(rank, Notice::failure, *recovery_.failure());
  } else if (!ended_) {
    naming(nullptr, [&] { matcher_.on_notice(rank, notice, body); });
  }
}

void Context::tick(Duration now) {
  if (!ended_) {
    guarded([&] {
      std::vector<Wait> waits;
      if (running_) operation_.list_waits(waits);
      matcher_.list_waits(waits);
      recorder_.note_waits(waits);
      monitor_.judge(std::move(waits), now);
    });
  }
  if (retired_) return;
  recovery_.tick(ended_ ? std::vector<int>() : monitor_.awaited(), now);
  recover();
}

// Any loss fails the communicator.
bool Context::recover() {
  if (ended_ || recovery_.vote_state().losses.empty()) return recovery_.advance();
  give_up({ErrorCode::peer_lost,
           monitor_.describe(running_ ? first_ : matcher_.oldest()) + ": " +
               recovery_.describe_losses(),
           recovery_.lost_ranks().lost()});
  return true;
}

void Context::close() {
  closing_ = true;
  ended_ ? retire() : withdraw(nullptr);
}

void Context::abort(std::string_view reason) {
  give_up({ErrorCode::aborted,
           fmt::format("{}: {} aborted: {}", monitor_.describe(running_ ? first_ : nullptr),
                       members_.describe(members_.rank), reason),
           {members_.rank}});
}

void Context::give_up(const Error& error) {
  if (ended_) return;
  failure_ = error;
  log(LogLevel::debug, "{}", error.what());
  if (abandoned_ && !has_jobs()) log_unreported();
  recovery_.fail(error);
  recovery_.advance();
  if (Mailbox* mailbox = runtime_.transport().mailbox(); mailbox != nullptr && running_)
    revoke_loans(mailbox->layout(), members_.id);
  runtime_.observer().dump(error);
  std::vector<Job*> jobs = matcher_.clear();
  for (; first_ != nullptr; first_ = first_->next) jobs.push_back(first_);
  running_ = false;
  operation_.end();
  end();
  if (closing_) retire();
  for (Job* job : jobs) finish(*job, &*failure_);
  fail_tied();
}

void Context::throw_unreported() {
  if (failure_ && !reported_) refuse_call();
}

void Context::abandon() {
  abandoned_ = true;
  log_unreported();
}

void Context::log_unreported() {
  if (!failure_ || failure_->code() != ErrorCode::mismatch || std::exchange(reported_, true))
    return;
  log(LogLevel::warning, "{}", failure_->what());
}

void Context::end() {
  ended_ = true;
  members_.close_channels();
  recorder_.end();
}

void Context::retire() {
  if (std::exchange(retired_, true)) return;
  recovery_.leave();
  recovery_.advance();
  runtime_.retire(members_.id, {monitor_.report(), recovery_.failure(), recovery_.vote_state()});
}

}  // namespace ringlet
