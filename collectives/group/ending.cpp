// How a group fails, closes and ends.
#include "base/log.hpp"
#include "collectives/group/group.hpp"

namespace ringlet {

// `invalid_argument` promises that nothing has changed, so a running call may not end with it.
[[gnu::cold, gnu::noinline]] void Group::fail_with_current_exception(const Job* job) {
  const auto here = [&](const std::exception& error) {
    return Error(ErrorCode::system,
                 fmt::format("{}: {} on {}", monitor_.describe(job), error.what(),
                             members_.describe(members_.rank)),
                 {members_.rank});
  };
  try {
    throw;
  } catch (const Blame& error) {
    fail(error);
  } catch (const Error& error) {
    fail(error.ranks().empty() || error.code() == ErrorCode::invalid_argument
             ? here(error)
             : Error(error.code(), monitor_.describe(job) + ": " + error.what(), error.ranks()));
  } catch (const std::exception& error) {
    fail(here(error));
  }
}

void Group::on_failure(const News::Failed& news) {
  remote_failure_ = news;
  if (!has_jobs()) fail(explain(news));
}

Error Group::explain(const News::Failed& news) const {
  if (news.names_call) return news.error;
  return {news.error.code(),
          monitor_.describe(running_ ? first_ : matcher_.oldest()) + ": " + news.error.what(),
          news.error.ranks()};
}

void Group::abort(std::string_view reason) {
  fail({ErrorCode::aborted,
        fmt::format("{}: {} aborted: {}", monitor_.describe(running_ ? first_ : nullptr),
                    members_.describe(members_.rank), reason),
        {members_.rank}});
}

void Group::fail(const Error& error) {
  if (!ended_ && !failure_) {
    failure_ = error;
    log(LogLevel::debug, "{}", error.what());
    if (abandoned_ && !has_jobs()) log_unreported();
    recorder_.note_failure(error);
    services_.observer.dump(error);
    {
      const auto control = services_.membership.lock();
      recovery_->fail({error.code(), error.what(), error.ranks()});
      services_.membership.advance(*recovery_);
    }
    fail_tied();
  }
  if (!driven_) end();
}

void Group::close() {
  closing_ = true;
  ended_ ? retire() : withdraw_all();
}

void Group::end() {
  if (ended_) return;
  const std::vector<Job*> jobs = this->jobs();
  ended_ = true;
  first_ = nullptr;
  if (!jobs.empty()) services_.transport.links().revoke_loans(members_.id);
  running_ = false;
  operation_.end();
  matcher_.clear();
  members_.close_channels();
  sequence_ = {};  // Its buffers may have been lent.
  recorder_.end();
  for (Job* job : jobs) finish(*job, &*failure_);
  if (closing_) retire();
  services_.transport.links().bell().ring();
}

void Group::retire() {
  if (std::exchange(retired_, true)) return;
  const auto control = services_.membership.lock();
  services_.membership.remove(*recovery_);
}

void Group::throw_unreported() {
  if (failure_ && !reported_) require_open();
}

void Group::abandon() {
  abandoned_ = true;
  log_unreported();
}

void Group::log_unreported() {
  if (!failure_ || failure_->code() != ErrorCode::mismatch || std::exchange(reported_, true))
    return;
  log(LogLevel::warning, "{}", failure_->what());
}

void Group::tie(const std::shared_ptr<Group>& part) {
  std::erase_if(tied_, [](const std::weak_ptr<Group>& old) { return old.expired(); });
  tied_.push_back(part);
  if (failure_) fail_tied();
}

// Fails the communicators that are tied to this one. Unless a part is a duplicate, its ranks have
// other numbers than those in our error. So it fails with `aborted` and no rank, which tells its
// members to get the real error from the whole (see FailureScope::fail_whole).
void Group::fail_tied() {
  const bool has_losses = [&] {
    const auto control = services_.membership.lock();
    return !recovery_->vote_state().losses.empty();
  }();
  for (const std::weak_ptr<Group>& tied : std::exchange(tied_, {})) {
    const std::shared_ptr<Group> part = tied.lock();
    if (!part || part->closing_) continue;
    if (part->members_.size != members_.size || !std::ranges::is_sorted(part->parent_ranks_)) {
      part->fail({ErrorCode::aborted, failure_->what()});
    } else if (!has_losses) {  // A duplicate finds a loss by itself.
      part->fail(*failure_);
    }
  }
}

}  // namespace ringlet
