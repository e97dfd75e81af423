#include "collectives/call/preparer.hpp"

#include "collectives/call/compressed/scripts.hpp"
#include "collectives/call/scan.hpp"

namespace ringlet {

Preparer::Preparer(const Members& members, const Settings& settings, const Overrides& overrides,
                   BufferPool& buffers)
    : members_(members),
      overrides_(overrides),
      surroundings_{members.topology, members.rank, buffers},
      selector_(members.topology, members.rank, members.tile, overrides, settings.invariant_sums) {
  if (settings.tune) tuner_.emplace();
}

void Preparer::prepare(const Call& call, Job& job) {
  try {
    const Signature signature = signature_of(call, members_.size);
    if (is_tagged(call.collective)) {
      job.prepared.signature = signature;
      job.tag = call.tag;
    } else {
      choose(signature, call, job);
    }
    bind(call, members_.rank, members_.size,
         job.prepared.plan != nullptr ? job.prepared.plan->blocks : 1, job.binding);
    job.seed = call.seed;
    if (signature.codec == 0) return;
    if (call.feedback != nullptr) job.residual = Residual::of(*call.feedback);
    job.script = script_for(call, surroundings_, selector_);
    job.claim_feedback();
  } catch (const Error& error) {
    fail(error.code(), "{} on \"{}\", rank {}: {}", name_of(call.collective), members_.name,
         members_.rank, error.what());
  }
}

void Preparer::choose(const Signature& signature, const Call& call, Job& job) {
  job.prepared = selector_.prepare(signature, call);
  if (call.inputs != Call::Inputs::all) {
    job.script = script_for_scan(call, surroundings_);
    return;
  }
  Tuner::Contest* contest = tuner_ ? tuner_->contest_for(signature, call, selector_) : nullptr;
  if (contest == nullptr) return;
  if (contest->winner() == nullptr) {
    job.script = [contest, call](std::uint64_t /*seed*/) { return contest->run(call); };
    return;
  }
  // Another rank may have prepared this call before there was a winner, so the signature stays.
  Signature won = signature;
  won.algorithm = number_of(*contest->winner());
  const std::uint64_t digest = job.prepared.digest;
  job.prepared = selector_.prepare(won, call);
  job.prepared.signature = signature;
  job.prepared.digest = digest;
}

void Preparer::prepare(const Phase& phase, PreparedPlan& prepared, Binding& binding) {
  Selector& selector = selector_for(phase.ranks);
  prepared = selector.prepare(signature_of(phase.call, selector.size()), phase.call);
  binding = {};
  bind(phase.call, selector.rank(), selector.size(), prepared.plan->blocks, binding);
}

Selector& Preparer::selector_for(std::span<const int> ranks) {
  if (ranks.empty()) return selector_;
  const std::vector<int> key(ranks.begin(), ranks.end());
  if (const auto found = groups_.find(key); found != groups_.end()) return found->second;
  const auto position = static_cast<int>(std::ranges::find(key, members_.rank) - key.begin());
  return groups_
      .try_emplace(key, members_.topology.subset(ranks), position, members_.tile, overrides_, false,
                   key)
      .first->second;
}

const Algorithm& Preparer::algorithm_for(const Call& call) {
  const Signature signature = signature_of(call, members_.size);
  if (is_tagged(call.collective))
    fail(ErrorCode::invalid_argument, "{} has no algorithms", name_of(call.collective));
  Job job;
  choose(signature, call, job);
  return *job.prepared.algorithm;
}

}  // namespace ringlet
