// Agree and shrink, as the caller's thread goes through them.
//
// While the communicator works, the votes go through an ordinary allreduce. If that shows a yes
// from every rank, no other verdict is possible, whatever happens next. All else is settled by the
// Agreement.
#include "collectives/runtime/runtime.hpp"

namespace ringlet {

bool Context::agree(bool yes) {
  hold(yes ? Vote::yes : Vote::no);
  owes_shrink_ = recovery_.vote_state().last.shrinks;
  return recovery_.vote_state().last.verdict;
}

std::shared_ptr<Context> Context::shrink() {
  if (!std::exchange(owes_shrink_, false) || closing_) hold(Vote::shrink);
  LostRanks survivors(members_.size);
  for (const int rank : recovery_.vote_state().last.lost)
    survivors.lose({rank, PeerStatus::silent});
  return make_child(survivors.present(), recovery_.vote_state().decided, members_.name);
}

void Context::hold(Vote vote) {
  if (closing_) refuse_call();
  if (std::exchange(holds_vote_, true)) {
    fail(ErrorCode::invalid_argument, "another thread is in agree or shrink on \"{}\"",
         members_.name);
  }
  const std::uint64_t before = recovery_.vote_state().decided;
  try {
    if (!ended_ && is_unanimous(vote == Vote::yes)) {
      recovery_.pass();
    } else {
      recovery_.vote(vote);
      runtime_.wait(*this, [&] { return !is_voting(); });
    }
  } catch (...) {  // Its vote may have been counted, so it cannot take part again.
    holds_vote_ = false;
    abort("its wait was interrupted");
    recovery_.leave();
    throw;
  }
  holds_vote_ = false;
  mark_reported();
  if (recovery_.vote_state().decided > before) return;
  if (closing_) refuse_call();  // The process is exiting.

  const std::string losses = recovery_.describe_losses();
  throw Error(
      ErrorCode::outcome_unknown,
      fmt::format("{} on \"{}\": the outcome is unknown, and {} must not go on: {}",
                  vote == Vote::shrink ? "shrink" : "agree", members_.name,
                  members_.describe(members_.rank), losses.empty() ? "it was interrupted" : losses),
      recovery_.lost_ranks().lost());
}

bool Context::is_unanimous(bool yes) {
  std::uint8_t all = yes ? 1 : 0;
  Call call = allreduce(&all, &all, 1, DataType::byte, Op::bit_and);
  call.root = kVoteRoot;
  const std::size_t steps_left = try_shortcut(call, runtime_.spins_for(*this));
  if (steps_left == 0) return all != 0;

  Job job;
  if (steps_left == kNotBegun) {
    prepare(call, job);
    job.prepared.signature.root = kVoteRoot;
    job.prepared.digest = job.prepared.signature.digest();
    aim_shortcut(call, job);
  } else {
    resume(call, steps_left, job);
  }
  return !runtime_.attempt(*this, {&job, 1}) && all != 0;
}

}  // namespace ringlet
