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
      first_lane_(is_tagged ? Members::kTaggedLane : 0),
      lane_count_(is_tagged ? 1 : lanes_on(members.topology)),
      stream_from_(cache_share(members)),
      unread_(is_tagged ? 1 : members.size),
      operands_(unread_.size()),
      payloads_(unread_.size()),
      lends_(unread_.size()) {}

void Operation::begin(const PreparedPlan& prepared, const Binding& binding, std::uint64_t label,
                      std::uint64_t seed, float* dropped) {
  const Plan& plan = *prepared.plan;
  bind(prepared, binding, label);
  seed_ = seed;
  dropped_ = dropped;
  longest_block_ = std::max(binding.input.longest, binding.output.longest);
  lanes_used_ = 0;
  do {
    ReadyStep& ready = lanes_[lanes_used_];
    ready.step = plan.steps.data();
    ready.lane = lanes_used_;
    ready.first_item = lanes_used_ * prepared.tile_items;
  } while (++lanes_used_ < lane_count_ && lanes_used_ * prepared.tile_items < longest_block_);
  lanes_left_ = lanes_used_;

  const std::size_t items = std::min(prepared.tile_items, longest_block_);
  if (plan.scratch_blocks > 0) {
    scratch_stride_ =
        items * partial_size_ < 64 ? items * partial_size_ : (items * partial_size_ + 63) / 64 * 64;
    scratch_terms_.resize(static_cast<std::size_t>(lanes_used_) * plan.scratch_blocks);
    scratch_ = buffers_.take(scratch_terms_.size() * scratch_stride_);
    bases_[Place::scratch] = scratch_.get();
  }
  if (prepared.codec != nullptr)
    coder_.emplace(prepared, items, (plan.scratch_blocks + plan.blocks) * lanes_used_, buffers_);
}

void Operation::end() {
  lanes_left_ = lanes_used_ = 0;
  coder_.reset();
  scratch_.reset();
  rooms_ = {};
  unsettled_.clear();
}

bool Operation::advance() {
  bool moved = false;
  for (ReadyStep& ready : std::span(lanes_.data(), lanes_used_)) {
    const std::vector<Step>& steps = prepared_->plan->steps;
    while (ready.step != nullptr && (!resolve(ready) || run<false>(ready))) {
      moved = true;
      ready.step += std::max(ready.step->bundle, 1);
      if (ready.step != steps.data() + steps.size()) continue;
      ready.first_item += lane_count_ * prepared_->tile_items;
      ready.step = ready.first_item < longest_block_ ? steps.data() : nullptr;
      lanes_left_ -= ready.step == nullptr ? 1 : 0;
      break;
    }
  }
  return std::erase_if(unsettled_, std::mem_fn(&Channel::settled)) > 0 || moved;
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
  lanes_[0].step = stopped_at_;
  lanes_left_ = stopped_at_ != nullptr ? 1 : 0;
}

bool Operation::resolve(ReadyStep& ready) {
  ready.room = 0;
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
        {source.is_message() ? &members_.channel(source.peer, first_lane_ + ready.lane) : nullptr,
         place.area,
         place.area == Place::scratch ? scratch_terms_[tile_number(ready, place)] : is_term,
         offset_of(ready, place)});
  }
  ready.store_offset = offset_of(ready, step.store);
  ready.outs.clear();
  for (const int to : step.sends)
    ready.outs.push_back(&members_.channel(to, first_lane_ + ready.lane));
  return true;
}

std::size_t Operation::offset_of(const ReadyStep& ready, Place place) const {
  if (place.area == Place::none) return 0;
  if (place.area == Place::scratch) return tile_number(ready, place) * scratch_stride_;
  const Side& side = place.area == Place::input ? binding_->input : binding_->output;
  return (side.block(place.block).offset + ready.first_item) * binding_->item_size;
}

std::size_t Operation::tile_number(const ReadyStep& ready, Place place) const {
  const int before = place.area == Place::output ? prepared_->plan->scratch_blocks : 0;
  return (before + place.block) * lanes_used_ + ready.lane;
}

void Operation::list_waits(Job* job, std::vector<Wait>& waits) {
  const auto wait_for = [&](const Channel* channel, Wait::Cause cause = Wait::late) {
    waits.push_back({members_.rank_of(channel->flow().id), job, cause});
  };
  for (Channel* out : unsettled_) {
    if (!out->settled()) wait_for(out);
  }
  for (ReadyStep& ready : std::span(lanes_.data(), lanes_used_)) {
    if (ready.step == nullptr || !resolve(ready)) continue;
    const std::size_t before = waits.size();
    for (const ReadyStep::Origin& origin : ready.origins) {
      Channel* in = origin.channel;
      if (in == nullptr || (in->peek() && in->oldest().header.label == label_ + ready.count))
        continue;
      wait_for(in, in->peek()           ? Wait::disputed
                   : in->is_withdrawn() ? Wait::unreadable
                                        : Wait::late);
    }
    for (Channel* out : ready.outs) {
      if (!out->has_credit()) wait_for(out);
    }
    if (waits.size() == before) std::ranges::for_each(ready.outs, wait_for);  // For room.
  }
}

}  // namespace ringlet
