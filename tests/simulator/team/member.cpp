#include "tests/simulator/team/member.hpp"

#include "aggregation/local/schedule.hpp"
#include "aggregation/state_file.hpp"
#include "base/hash.hpp"

namespace ringlet::sim {

using Method = Training::Method;

namespace {

/// Whether only some parts of the present turn have been applied. A member that catches up at such
/// a time gets just those parts, so its model is not the result of any round.
bool is_in_mid_turn(Synchroniser& sync) try {
  using namespace aggregation;
  return struct_in<SharedCounters>(sync.arrays(), kSharedCounters).parts > 0;
} catch (const Error& error) {
  if (error.code() != ErrorCode::invalid_argument) throw;  // It is catching up again.
  return false;
}

}  // namespace

void Learner::run(const std::shared_ptr<team::Program>& program) {
  program_ = program.get();
  program->await_welcome();
  Team team(program);
  model_.fill(static_cast<float>(program->site.setup.card.member % 3));
  training_.method == Method::aggregator ? run_aggregator(team) : run_local_steps(team);
}

void Learner::compute() {
  Threads::current().sleep_for(training_.step_time + std::exchange(hang, {}));
  const std::uint64_t member = program_->site.setup.card.member;
  ++steps_;
  for (std::size_t i = 0; i < model_.size(); ++i)
    gradient_[i] = model_[i] - static_cast<float>(mix(mix(member, steps_), i) % 64) / 8;
}

void Learner::run_local_steps(Team& team) {
  LocalOptions options = training_.method == Method::scaffold ? scaffold(2) : diloco(2);
  if (training_.method == Method::streaming) options.fragments = 2, options.overlap = 1;
  options.part_bytes = sizeof model_ / 2;
  options.codec = training_.codec;
  if (training_.method != Method::streaming)
    team.register_state("steps", std::as_writable_bytes(std::span(&steps_, 1)));
  const Tensor model{"w", model_.data(), DataType::f32, {model_.size()}};
  const Tensor gradient{"w", gradient_.data(), DataType::f32, {model_.size()}};
  LocalSteps sync(team, {&model, 1}, options);
  while (true) {
    compute();
    sync.correct({&gradient, 1});
    for (std::size_t i = 0; i < model_.size(); ++i) model_[i] -= 0.125F * gradient_[i];
    const std::uint64_t rounds_before = sync.statistics().rounds;
    if (!sync.step(0.125, 1 + (steps_ + program_->site.setup.card.index) % 3)) continue;
    size = team.size();
    if (training_.method == Method::streaming) {
      record_state(sync);
      continue;
    }
    if (sync.statistics().rounds > rounds_before || !is_in_mid_turn(sync))
      record(sync.rounds(), aggregation::digest_of(model));
    if (training_.method == Method::scaffold) record_state(sync);
  }
}

void Learner::run_aggregator(Team& team) {
  team.register_state("model", std::as_writable_bytes(std::span(model_)));
  const Tensor gradient{"w", gradient_.data(), DataType::f32, {model_.size()}};
  Aggregator aggregator(team, {&gradient, 1}, {.codec = training_.codec});
  while (true) {
    compute();
    aggregator.submit("w");
    aggregator.wait();
    for (std::size_t i = 0; i < model_.size(); ++i) model_[i] -= 0.125F * gradient_[i];
    size = team.size();
    record(aggregator.rounds(),
           aggregation::digest_of({"w", model_.data(), DataType::f32, {model_.size()}}));
  }
}

// Records nothing if the member has caught up in the middle of a turn, or is already in the next
// job. Its replica is then not the result of any round.
void Learner::record_state(Synchroniser& sync) try {
  const std::vector<Tensor> arrays = sync.arrays();
  const auto named = [&](const std::string& name) {
    return *std::ranges::find(arrays, name, &Tensor::name);
  };
  const auto counters =
      aggregation::struct_in<aggregation::SharedCounters>(arrays, aggregation::kSharedCounters);
  if (counters.parts > 0 || !lives_) return;
  if (training_.method == Method::streaming)
    return record(counters.turns, aggregation::digest_of(named("shared/model/w")));
  auto& [members, excess] = ledger_.controls[{
      job, counters.turns, static_cast<std::uint64_t>(program_->site.setup.card.index)}];
  ++members;
  excess.resize(model_.size());
  for (std::size_t i = 0; i < excess.size(); ++i)
    excess[i] += static_cast<float*>(named("own/control/w").data)[i] -
                 static_cast<float*>(named("own/mean_control/w").data)[i];
} catch (const Error& error) {
  if (error.code() != ErrorCode::invalid_argument) throw;  // It is catching up.
}

void Learner::record(std::uint64_t reached, std::uint64_t digest) {
  if (!lives_) return;
  job = program_->job;
  round = reached;
  const auto index = static_cast<std::uint64_t>(program_->site.setup.card.index);
  if (ledger_.results.try_emplace({job, round, index}, digest).first->second != digest)
    ledger_.broken_promises.push_back(
        fmt::format("round {} has two results, the second on {}", round, program_->name()));
  TeamLedger::Job& entry = ledger_.jobs[job];
  if (round <= entry.furthest) return;
  entry.furthest = round;
  if (std::exchange(ledger_.latest_job, job) != job) ++entry.spells;
}

}  // namespace ringlet::sim
