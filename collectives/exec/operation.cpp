#include "collectives/exec/operation.hpp"

namespace ringlet {

Operation::Operation(Members& members, FairMutex& mutex, BufferPool& buffers, Workers* workers)
    : members_(members),
      mutex_(mutex),
      buffers_(buffers),
      workers_(workers),
      lane_count_(workers == nullptr ? 1 : lanes_on(members.topology)),
      first_(members, buffers, workers == nullptr ? 1 : members.size, unsettled_) {}

void Operation::begin(const Run& run) {
  run_ = run;
  first_.begin(run);
  const std::size_t longest = run.longest_block(), tile = run.prepared->tile_items;
  all_passes_ = longest <= tile ? 1 : (longest - 1) / tile + 1;
  begun_ = 0;
  round_trip_ = is_wide(all_passes_ - 1) ? members_.round_trip() : Microseconds();
  threads_ = threads_worth_using();
  begin_pass();
}

// A short sum is done before its data would have reached another core's cache.
std::size_t Operation::threads_worth_using() {
  constexpr std::size_t kPassesToShare = 8;
  // A generous bound on one worker's buffers.
  constexpr std::size_t kMemoryForOne = std::size_t{16} << 20;
  if (workers_ == nullptr ||
      all_passes_ <
          (run_.prepared->codec != nullptr || run_.prepared->packs_from ? 2 : kPassesToShare))
    return 1;
  const std::size_t wanted =
      std::min({members_[members_.rank].workers, buffers_.cap() / kMemoryForOne,
                lane_count_ == kMaxLanes ? all_passes_ - 1 : lane_count_ - 1});
  workers_->hire(wanted);
  return 1 + std::min(wanted, workers_->size());
}

void Operation::resume(const Job& job) {
  begin({&job.prepared, &job.binding, first_.label()});
  passes_.front().next.step += short_steps_run_;
}

void Operation::end() {
  constexpr std::size_t kKept = kMaxLanes;
  begun_ = all_passes_ = 0;
  spare_.splice(spare_.end(), passes_);
  if (spare_.size() > kKept) spare_.resize(kKept);
  for (Pass& pass : spare_) {
    pass.scratch.reset();
    pass.encodings.clear();
  }
  gathered_.clear();
  first_.end();
  others_.clear();
  unsettled_.clear();
}

bool Operation::advance() {
  bool moved = false;
  for (Pass& pass : passes_) moved |= advance(pass);
  drop_ended_passes();
  for (std::size_t i = 0; i < std::max(lane_count_, threads_) && may_begin_pass(); ++i) {
    begin_pass();
    moved |= advance(passes_.back());
    if (has_ended(passes_.back())) spare_.splice(spare_.begin(), passes_, std::prev(passes_.end()));
  }
  if (!gathered_.empty()) {
    run_gathered();
    drop_ended_passes();
  }
  if (passes_.empty() && begun_ == all_passes_)
    std::ranges::for_each(unsettled_, &Channel::take_back);
  return std::erase_if(unsettled_, std::mem_fn(&Channel::settled)) > 0 || moved;
}

void Operation::drop_ended_passes() {
  for (auto pass = passes_.begin(); pass != passes_.end();) {
    if (const auto current = pass++; has_ended(*current))
      spare_.splice(spare_.begin(), passes_, current);
  }
}

bool Operation::may_begin_pass() {
  constexpr std::size_t kMostUnderWay = 1 << 15;  // A label holds 16 bits of the pass's number.
  if (begun_ == all_passes_) return false;
  const std::size_t span = passes_.empty() ? 0 : begun_ - passes_.front().number;
  if (span >= std::max(lane_count_, threads_) &&
      (round_trip_ < kLongLink || !passes_.back().has_begun || span >= kMostUnderWay)) {
    return false;
  }
  return !is_wide(begun_) || crowded_peer() < 0;
}

int Operation::crowded_peer() {
  for (const Step& step : run_.prepared->plan->steps) {
    for (const int to : step.sends) {
      if (!members_.channel(to, kWideLane).has_room(round_trip_)) return to;
    }
  }
  return -1;
}

void Operation::begin_pass() {
  const Plan& plan = *run_.prepared->plan;
  if (spare_.empty()) spare_.emplace_back();
  Pass& pass = spare_.front();
  if (plan.scratch_blocks > 0 && !pass.scratch) {
    pass.terms.resize(plan.scratch_blocks);
    pass.scratch = buffers_.take(plan.scratch_blocks * first_.scratch_stride());
  }
  if (run_.prepared->codec != nullptr) pass.encodings.resize(plan.scratch_blocks + plan.blocks);
  pass.number = begun_++;
  pass.is_resolved = pass.has_begun = false;
  pass.next.step = plan.steps.data();
  pass.next.first_item = pass.number * run_.prepared->tile_items;
  const bool wide = is_wide(pass.number);
  pass.next.lane = workers_ == nullptr ? kTaggedLane
                   : wide              ? kWideLane
                                       : static_cast<int>(pass.number % lane_count_);
  pass.next.pass_bits = wide ? pass.number << 48 : 0;
  passes_.splice(passes_.end(), spare_, spare_.begin());
}

bool Operation::advance(Pass& pass) {
  bool moved = false;
  for (; !has_ended(pass) && !is_stuck_; moved = true) {
    Stepper& stepper = free_stepper();
    if (!stepper.take_up(pass)) {
      pass.step_on();
      continue;
    }
    if (!stepper.gather()) break;
    gathered_.push_back(&stepper);
    if (stepper.is_long() && gathered_.size() < threads_) return true;
    run_gathered();
  }
  return moved;
}

Stepper& Operation::free_stepper() {
  if (gathered_.empty()) return first_;
  if (others_.size() < gathered_.size()) {
    auto stepper = std::make_unique<Stepper>(members_, buffers_, members_.size, unsettled_);
    stepper->begin(run_);
    others_.push_back(std::move(stepper));
  }
  return *others_[gathered_.size() - 1];
}

void Operation::run_gathered() {
  try {
    std::optional<Unlocked> unlocked;
    if (gathered_[0]->is_long()) unlocked.emplace(mutex_);
    gathered_.size() == 1
        ? first_.compute()
        : workers_->run(gathered_.size(), [&](std::size_t i) { gathered_[i]->compute(); });
  } catch (const std::exception&) {  // A message that was withdrawn meanwhile may look damaged.
    if (std::ranges::all_of(gathered_, [](Stepper* stepper) { return stepper->release(); })) throw;
    is_stuck_ = true;
  }
  for (Stepper* stepper : gathered_) {
    is_stuck_ = is_stuck_ || !stepper->release();
    if (!is_stuck_) stepper->send();
  }
  gathered_.clear();
}

void Operation::list_waits(Job* job, std::vector<Wait>& waits) {
  const auto wait_for = [&](const Channel* channel, Wait::Cause cause = Wait::late) {
    waits.push_back({members_.rank_of(channel->flow().id), job, cause});
  };
  for (Channel* out : unsettled_) {
    if (!out->settled()) wait_for(out);
  }
  if (begun_ < all_passes_ && is_wide(begun_) && crowded_peer() >= 0)
    waits.push_back({crowded_peer(), job});
  for (Pass& pass : passes_) {
    const ReadyStep& ready = pass.next;
    if (pass.number >= passes_.front().number + lane_count_) break;  // The rest wait for the same.
    if (has_ended(pass) || !first_.take_up(pass)) continue;
    const std::size_t before = waits.size();
    for (const ReadyStep::Origin& origin : ready.origins) {
      Channel* in = origin.channel;
      if (in == nullptr) continue;
      const std::uint64_t label = first_.label_of(ready);
      if (const Message* message = in->peek(label); message == nullptr) {
        wait_for(in, in->is_withdrawn(label) ? Wait::unreadable : Wait::late);
      } else if (message->header.label != label) {
        wait_for(in, Wait::disputed);
      }
    }
    for (Channel* out : ready.outs) {
      if (!out->has_credit()) wait_for(out);
    }
    // The step must be waiting for room in a link.
    if (waits.size() == before) std::ranges::for_each(ready.outs, wait_for);
  }
}

}  // namespace ringlet
