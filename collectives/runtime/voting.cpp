// Agree and shrink, as the caller's thread goes through them.
//
// While the communicator works, the votes go through an ordinary allreduce. If that shows a yes
// from every rank, no other verdict is possible, whatever happens next. All else is settled by the
// Agreement.
//
// That allreduce queues behind the collectives already started. If a rank votes while the others
// are in a collective, they get a mismatch error, and need not wait for the deadline. `abort` does
// not end the wait for the Agreement. An exception from `while_waiting` does, and this rank is then
// left out.
#include "collectives/runtime/runtime.hpp"

namespace ringlet {

bool Runtime::agree(Context& context, bool yes) {
  run_vote(context, yes ? Vote::yes : Vote::no);
  context.owes_shrink = context.outcome.shrinks;
  return context.outcome.verdict;
}

std::shared_ptr<Context> Runtime::shrink(Context& context) {
  if (!std::exchange(context.owes_shrink, false) || context.closing())
    run_vote(context, Vote::shrink);
  LostRanks lost(context.members().size);
  for (const int rank : context.outcome.lost) lost.lose({rank, PeerStatus::silent});
  return add(context.spec_for(lost.present(), context.agreements, context.members().name));
}

void Runtime::run_vote(Context& context, Vote vote) {
  const Members& members = context.members();
  Recovery& recovery = context.recovery();
  if (context.closing()) context.require_open();
  if (std::exchange(context.holds_vote, true))
    fail(ErrorCode::invalid_argument, "another thread is in agree or shrink on \"{}\"",
         members.name);
  try {
    const bool passed = !context.failed() && is_unanimous(context, vote == Vote::yes);
    {
      const auto control = membership_.lock();
      passed ? recovery.pass() : recovery.vote(vote);
      if (!passed) membership_.advance(recovery);
    }
    if (!passed) {
      wait_for(context, [&] {
        const auto control = membership_.lock();
        membership_.poll();
        return !recovery.vote_state().is_voting();
      });
      take_news();
    }
  } catch (...) {  // Its vote may have been counted, so it cannot take part again.
    context.holds_vote = false;
    context.abort("its wait was interrupted");
    const auto control = membership_.lock();
    recovery.leave();
    membership_.advance(recovery);
    throw;
  }
  context.holds_vote = false;
  context.mark_reported();

  const auto control = membership_.lock();
  const VoteState& state = recovery.vote_state();
  if (std::exchange(context.agreements, state.decided) < state.decided)
    return void(context.outcome = state.last);
  if (context.closing()) context.require_open();  // The process is exiting.
  const std::string losses = recovery.describe_losses(recovery.lost_ranks().lost());
  throw Error(
      ErrorCode::outcome_unknown,
      fmt::format("{} on \"{}\": the outcome is unknown, and {} must not go on: {}",
                  vote == Vote::shrink ? "shrink" : "agree", members.name,
                  members.describe(members.rank),
                  losses.empty()                       ? "it was interrupted"
                  : recovery.lost_ranks().has_quorum() ? losses
                                                       : "it has no quorum, since " + losses),
      recovery.lost_ranks().lost());
}

bool Runtime::is_unanimous(Context& context, bool yes) {
  std::uint8_t all = yes ? 1 : 0;
  Call call = allreduce(&all, &all, 1, DataType::byte, Op::bit_and);
  call.root = kVoteRoot;
  const Group::Start start = context.try_repeat(call, spins_for(context));
  if (start == Group::Start::done) return all != 0;
  Job job;
  context.prepare_rest(call, start, job);
  return !context.failed() && !attempt(context, {&job, 1}) && all != 0;
}

}  // namespace ringlet
