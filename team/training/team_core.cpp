#include "team/training/team_core.hpp"

#include "aggregation/state_file.hpp"
#include "base/hash.hpp"
#include "base/log.hpp"
#include "compression/default_mode.hpp"
#include "compression/registry.hpp"

namespace ringlet::team {

using aggregation::Clock;
using aggregation::kRegistered;

void Copies::add(const Tensor& array) {
  char* const data = memory.emplace_back().extend(array.count() * size_of(array.type));
  aggregation::read_elements(array, 0, array.count(), data);
  arrays.push_back({array.name, data, array.type, array.shape});
}

void TeamCore::attach(std::shared_ptr<Method> method, aggregation::Terms terms, bool is_sparse) {
  const auto loses = [](const Tensor& tensor) {
    return aggregation::is_lossy(tensor.codec) && !compression_named(tensor.codec).allowed_error;
  };
  if (program_->site.setup.settings.invariant_sums &&
      (is_sparse || std::ranges::any_of(tensors_, loses)))
    refuse("invariant sums (RINGLET_SUMS) take no lossy codec");
  replays_ = method->traits().replays;
  terms["a method"] = replays_ ? "the Aggregator" : "local steps";
  program_->attach(std::move(method), with_tensors(std::move(terms)));
  is_attached_ = true;
  act([&] { settle({Wish::state}); });
}

void TeamCore::act(const std::function<void()>& operation) {
  if (failure_) throw Error(*failure_);
  const DefaultFloatMode mode;
  const auto give_up = [&](const Error& error) {
    failure_ = error;
    meter_.enter(aggregation::State::failed);
    program_->leave();
  };
  try {
    program_->expect_in_team();
    operation();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_argument || is_in_exchange_) give_up(error);
    throw;
  } catch (...) {
    give_up({ErrorCode::aborted, fmt::format("\"{}\" was interrupted", name_)});
    throw;
  }
}

void TeamCore::settle(Query query) {
  program_->send(std::move(query));
  const Answer answer = await_answer();
  kept_ = nullptr;
  if (answer.registered) {
    const std::string_view capture = answer.registered->bytes.view();
    program_->registered.load(capture, Registered::Occasion::before_steps);
    if (!answer.is_active || Registered::is_of_step(capture)) kept_ = answer.registered;
  }
  take_state(answer);
  warn_of_losses(answer);
  finish(answer, turn_, false);
}

void TeamCore::warn_of_losses(const Answer& answer) const {
  if (!answer.registered && turn_ > 0 && !program_->registered.empty())
    log(LogLevel::warning, "{} keeps its own registered state, since no member has any to give",
        program_->name());
  if (!program_->checkpoints) return;
  if (const auto files = program_->checkpoints->list();
      !files.empty() && files[0].is_own && files[0].turn > turn_)
    log(LogLevel::warning, "the team does not go on from {}, which is newer than its state",
        files[0].path.string());
}

Answer TeamCore::await_answer() {
  is_in_exchange_ = true;
  const Clock::time_point start = Clock::now();
  Answer answer = program_->await_answer();
  for (; answer.kind == Answer::Kind::make_offer; answer = program_->await_answer())
    program_->send({Wish::offer, has_stepped_, {}, best_offer(answer.latest_turn)});
  if (has_stepped_) meter_.count_wait(aggregation::seconds_since(start));
  meter_.count_bytes(answer.traffic.sent, answer.traffic.received);
  program_->take_members(answer);
  return answer;
}

bool TeamCore::take_registered(const Answer& answer) {
  const std::shared_ptr<const Capture> kept = std::exchange(kept_, nullptr);
  const bool is_new = answer.registered && answer.registered != offered_.lock();
  if (is_new || kept)
    program_->registered.load((is_new ? answer.registered : kept)->bytes.view(),
                              Registered::Occasion::in_step);
  if (!answer.brief.empty()) program_->registered.load(answer.brief, Registered::Occasion::brief);
  return is_new;
}

void TeamCore::finish(const Answer& answer, std::uint64_t turn, bool is_in_step) {
  const Time start = program_->site.now();
  bool saves = answer.wants_checkpoint && program_->checkpoints;
  std::shared_ptr<const Capture> capture;
  if ((answer.wants_capture || saves) && !program_->registered.empty())
    capture = program_->registered.capture(turn, is_in_step);
  saves = saves && !(capture && Registered::has_failed(capture->bytes.view()));
  if (answer.wants_capture && capture) program_->serve(capture);
  if (const std::shared_ptr<Copies> copies = saves ? copy_state(turn) : nullptr) {
    if ((copies->registered = capture)) {
      const std::string_view bytes = capture->bytes.view();
      copies->arrays.push_back(
          {kRegistered, const_cast<char*>(bytes.data()), DataType::byte, {bytes.size()}});
    }
    program_->write_checkpoint(start, check(copies->arrays), copies->arrays, copies);
  }
  is_in_exchange_ = false;
  if (is_in_step) program_->tell_of_change();
}

/// Null while it is copying the team's.
std::shared_ptr<Copies> TeamCore::copy_state(std::uint64_t turn) {
  auto copies = std::make_shared<Copies>();
  visit_state(turn, [&](std::span<const Tensor> arrays) {
    if (!replays_ &&
        !program_->site.condition.read([&] { return program_->agent->desk.has_replica; }))
      return copies.reset();
    for (const Tensor& array : arrays) copies->add(array);
  });
  return copies;
}

std::vector<Tensor> TeamCore::arrays() {
  listed_ = copy_state(turn_);
  if (!listed_)
    refuse("it has no state to give while it copies the team's; try again after a step");
  return listed_->arrays;
}

void TeamCore::restore(const std::function<std::span<const Tensor>()>& read) {
  act([&] {
    if (has_stepped_) refuse("on a team, a state is loaded before the first step");
    const std::span<const Tensor> saved = read();
    if (saved.empty()) return;
    // The wait may be interrupted, and the team thread then still has the offer.
    const auto copies = std::make_shared<Copies>();
    visit_state(0, [&](std::span<const Tensor> ours) { aggregation::pair_up(ours, saved); });
    for (const Tensor& array : saved) {
      if (array.name != kRegistered) copies->add(array);
    }
    settle({Wish::offer, false, {}, offer_of(copies->arrays, copies)});
  });
}

Offer TeamCore::offer_of(std::span<const Tensor> saved, std::shared_ptr<const void> memory) {
  visit_state(0, [&](std::span<const Tensor> ours) { aggregation::pair_up(ours, saved); });
  Offer offer{check(saved), 0, {saved.begin(), saved.end()}, std::move(memory)};
  for (const Tensor& array : saved) {
    if (array.name.starts_with(aggregation::kShared) ||
        array.name.starts_with(aggregation::kCodecState))
      offer.digest += aggregation::digest_of(array);
    if (array.name != kRegistered) continue;
    auto capture = std::make_shared<Capture>();
    capture->turn = offer.turn;
    capture->bytes.append({static_cast<const char*>(array.data), array.count()});
    offer.registered = std::move(capture);
  }
  complete(offer);
  return offer;
}

// Local steps that begin need no registered state, since each member's is then its own.
void TeamCore::complete(Offer& offer) {
  if (!offer.registered && !program_->registered.empty() && (replays_ || offer.turn > 0))
    offered_ = offer.registered = program_->registered.capture(offer.turn, has_stepped_);
  if (replays_ && offer.registered)
    offer.digest += std::hash<std::string_view>()(offer.registered->bytes.view());
}

// A damaged file is skipped. One of another model is an error, since starting afresh would replace
// it.
Offer TeamCore::best_offer(std::uint64_t latest) {
  Offer own = offer_own(latest);
  for (const auto& file :
       program_->checkpoints ? program_->checkpoints->list() : std::vector<Checkpoints::File>()) {
    if (file.turn > latest || file.turn <= own.turn) continue;
    std::shared_ptr<aggregation::StateFile> state;
    try {
      state = std::make_shared<aggregation::StateFile>(file.path);
      Offer offer = offer_of(state->arrays(), state);
      if (offer.turn == file.turn) return offer;
    } catch (const Error& error) {
      if (state) fail(ErrorCode::mismatch, "{}: {}", file.path.string(), error.what());
      log(LogLevel::warning, "a checkpoint is skipped: {}", error.what());
    }
  }
  complete(own);
  return own;
}

}  // namespace ringlet::team
