// How an Operation goes through its passes. One step is run in step.cpp.
#include "collectives/exec/operation.hpp"

#include "topology/machine.hpp"

namespace ringlet {
namespace {

/// What this rank can count on of the last cache: half its share, since the program and other
/// virtual machines use it too. Output beyond that would only push other data out.
std::size_t cache_share(const Members& members) {
  const Machine& machine = this_machine();
  const std::size_t neighbours =
      members.topology.hosts()[members.topology.host_of(members.rank)].size();
  const std::size_t places =
      static_cast<std::size_t>(machine.cpus_per_last_cache) * members.topology.crowding();
  return machine.last_cache / 2 / std::clamp<std::size_t>(places, 1, neighbours);
}

}  // namespace

Operation::Operation(Members& members, FairMutex& mutex, BufferPool& buffers, bool is_tagged)
    : members_(members),
      mutex_(mutex),
      buffers_(buffers),
      first_lane_(is_tagged ? kTaggedLane : 0),
      lane_count_(is_tagged ? 1 : lanes_on(members.topology)),
      stream_from_(cache_share(members)),
      unread_(is_tagged ? 1 : members.size),
      operands_(unread_.size()),
      payloads_(unread_.size()),
      lends_(unread_.size()) {}

void Operation::begin(const PreparedPlan& prepared, const Binding& binding, std::uint64_t label,
                      std::uint64_t seed, float* dropped) {
  bind(prepared, binding, label);
  seed_ = seed;
  dropped_ = dropped;
  const std::size_t longest = std::max(binding.input.longest, binding.output.longest);
  all_passes_ = longest <= prepared.tile_items ? 1 : (longest - 1) / prepared.tile_items + 1;
  begun_ = 0;
  round_trip_ = is_wide(all_passes_ - 1) ? members_.round_trip() : Microseconds();
  const std::size_t items = std::min(prepared.tile_items, longest);
  scratch_stride_ =
      items * partial_size_ < 64 ? items * partial_size_ : (items * partial_size_ + 63) / 64 * 64;
  if (prepared.codec != nullptr) coder_.emplace(prepared, items, buffers_);
  begin_pass();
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
  coder_.reset();
  rooms_ = {};
  unsettled_.clear();
}

bool Operation::advance() {
  bool moved = false;
  for (auto pass = passes_.begin(); pass != passes_.end();) {
    const auto current = pass++;
    if (advance(*current, moved)) spare_.splice(spare_.begin(), passes_, current);
  }
  for (int i = 0; i < lane_count_ && begun_ < all_passes_ && may_begin_pass(); ++i) {
    begin_pass();
    if (advance(passes_.back(), moved))
      spare_.splice(spare_.begin(), passes_, std::prev(passes_.end()));
  }
  return std::erase_if(unsettled_, std::mem_fn(&Channel::settled)) > 0 || moved;
}

bool Operation::may_begin_pass() {
  constexpr std::size_t kMostUnderWay = 1 << 15;  // Labels tell twice as many apart.
  const std::vector<Step>& steps = prepared_->plan->steps;
  const std::size_t span = passes_.empty() ? 0 : begun_ - passes_.front().number;
  if (span >= static_cast<std::size_t>(lane_count_)) {
    const bool last_waits_to_begin = passes_.back().next.step == steps.data();
    if (round_trip_ < kLongLink || last_waits_to_begin || span >= kMostUnderWay) return false;
  }
  return !is_wide(begun_) || crowded_peer() < 0;
}

int Operation::crowded_peer() {
  for (const Step& step : prepared_->plan->steps) {
    for (const int to : step.sends) {
      if (!members_.channel(to, kWideLane).has_room(round_trip_)) return to;
    }
  }
  return -1;
}

void Operation::begin_pass() {
  const Plan& plan = *prepared_->plan;
  if (spare_.empty()) spare_.emplace_back();
  Pass& pass = spare_.front();
  if (plan.scratch_blocks > 0 && !pass.scratch) {
    pass.terms.resize(plan.scratch_blocks);
    pass.scratch = buffers_.take(plan.scratch_blocks * scratch_stride_);
  }
  if (coder_) pass.encodings.resize(plan.scratch_blocks + plan.blocks);
  pass.number = begun_++;
  pass.is_resolved = false;
  pass.next.step = plan.steps.data();
  pass.next.first_item = pass.number * prepared_->tile_items;
  const bool wide = is_wide(pass.number);
  pass.next.lane = wide ? kWideLane : first_lane_ + static_cast<int>(pass.number % lane_count_);
  pass.next.pass_bits = wide ? pass.number << 48 : 0;
  passes_.splice(passes_.end(), spare_, spare_.begin());
}

bool Operation::advance(Pass& pass, bool& moved) {
  const std::vector<Step>& steps = prepared_->plan->steps;
  for (const Step*& step = pass.next.step; step != steps.data() + steps.size(); moved = true) {
    if (take_up(pass) && !run<false>(pass.next)) return false;
    pass.is_resolved = false;
    step += std::max(step->bundle, 1);
  }
  return true;
}

bool Operation::take_up(Pass& pass) {
  pass_ = &pass;
  bases_[Place::scratch] = pass.scratch.get();
  return pass.is_resolved = pass.is_resolved || resolve(pass.next);
}

std::vector<ReadyStep> Operation::short_steps(const Job& job) {
  const PreparedPlan& prepared = job.prepared;
  const std::size_t items = std::max(job.binding.input.longest, job.binding.output.longest);
  if (prepared.plan == nullptr || job.script || prepared.plan->widest_bundle > 0 ||
      prepared.plan->scratch_blocks > 0 || items > prepared.tile_items ||
      items * std::max(prepared.reducer.partial_size, job.binding.item_size) >= kLongTile) {
    return {};
  }
  bind(prepared, job.binding, 0);
  std::vector<ReadyStep> steps(prepared.plan->steps.size());
  for (std::size_t i = 0; i < steps.size(); ++i) {
    steps[i].step = &prepared.plan->steps[i];
    resolve(steps[i]);
  }
  return steps;
}

void Operation::resume(const Job& job) {
  begin(job.prepared, job.binding, label_);
  const std::vector<Step>& steps = job.prepared.plan->steps;
  passes_.front().next.step = stopped_at_ != nullptr ? stopped_at_ : steps.data() + steps.size();
}

bool Operation::resolve(ReadyStep& ready) {
  ready.room = 0;
  ready.passes_on_input = false;
  if (ready.step->bundle == 0 && !coder_) return resolve_value(ready);
  part_.lane = ready.lane;
  part_.first_item = ready.first_item;
  ready.count = 0;
  for (int i = 0; i < std::max(ready.step->bundle, 1); ++i) {
    part_.step = ready.step + i;
    if (!resolve_value(part_)) continue;
    ready.count += part_.count;
    ready.room +=
        sizeof(Frame) + std::max(part_.items * partial_size_,
                                 coder_ ? longest_payload(*prepared_->codec, part_.items) : 0);
    ready.origins = part_.origins;  // All parts have the same peers.
    ready.outs = part_.outs;
  }
  return ready.room > 0;
}

bool Operation::resolve_value(ReadyStep& ready) {
  const Step& step = *ready.step;
  const Side& side = step.shape.area == Place::input ? binding_->input : binding_->output;
  ready.count = side.block(step.shape.block).count;
  if (ready.first_item >= ready.count && ready.first_item > 0) return false;
  ready.items = std::min(ready.count - ready.first_item, prepared_->tile_items);
  ready.origins.clear();
  for (const Source& source : step.sources) {
    const Place place = source.place;
    const bool is_term = place.area == Place::input && prepared_->reducer.combine != nullptr;
    ready.origins.push_back(
        {source.is_message() ? &members_.channel(source.peer, ready.lane) : nullptr, place.area,
         place.area == Place::scratch ? pass_->terms[place.block] : is_term,
         offset_of(ready, place)});
  }
  ready.store_offset = offset_of(ready, step.store);
  ready.passes_on_input = step.sources.size() == 1 && step.sources[0].place.area == Place::input &&
                          step.store.area == Place::none &&
                          ready.items * binding_->item_size <= kInlineBytes;
  ready.outs.clear();
  for (const int to : step.sends) ready.outs.push_back(&members_.channel(to, ready.lane));
  return true;
}

std::size_t Operation::offset_of(const ReadyStep& ready, Place place) const {
  if (place.area == Place::none) return 0;
  if (place.area == Place::scratch) return place.block * scratch_stride_;
  const Side& side = place.area == Place::input ? binding_->input : binding_->output;
  return (side.block(place.block).offset + ready.first_item) * binding_->item_size;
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
  const std::vector<Step>& steps = prepared_->plan->steps;
  for (Pass& pass : passes_) {
    const ReadyStep& ready = pass.next;
    if (pass.number >= passes_.front().number + lane_count_) break;  // The rest wait for the same.
    if (ready.step == steps.data() + steps.size() || !take_up(pass)) continue;
    const std::size_t before = waits.size();
    for (const ReadyStep::Origin& origin : ready.origins) {
      Channel* in = origin.channel;
      if (in == nullptr) continue;
      if (in->peek(label_of(ready)) == nullptr) {
        wait_for(in, in->is_withdrawn() ? Wait::unreadable : Wait::late);
      } else if (in->oldest().header.label != label_of(ready)) {
        wait_for(in, Wait::disputed);
      }
    }
    for (Channel* out : ready.outs) {
      if (!out->has_credit()) wait_for(out);
    }
    if (waits.size() == before) std::ranges::for_each(ready.outs, wait_for);  // For room.
  }
}

}  // namespace ringlet
