// How an Operation goes through its passes. One move is run in step.cpp.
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
    Move& move = lanes_[lanes_used_];
    move.step = plan.steps.data();
    move.lane = lanes_used_;
    move.first_item = lanes_used_ * prepared.tile_items;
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
  for (Move& move : std::span(lanes_.data(), lanes_used_)) {
    const std::vector<Step>& steps = prepared_->plan->steps;
    while (move.step != nullptr && (!resolve(move) || run<false>(move))) {
      moved = true;
      move.step += std::max(move.step->bundle, 1);
      if (move.step != steps.data() + steps.size()) continue;
      move.first_item += lane_count_ * prepared_->tile_items;
      move.step = move.first_item < longest_block_ ? steps.data() : nullptr;
      lanes_left_ -= move.step == nullptr ? 1 : 0;
      break;
    }
  }
  return std::erase_if(unsettled_, std::mem_fn(&Channel::settled)) > 0 || moved;
}

std::vector<Move> Operation::short_moves(const Job& job) {
  const PreparedPlan& prepared = job.prepared;
  const std::size_t items = std::max(job.binding.input.longest, job.binding.output.longest);
  if (prepared.plan == nullptr || job.script || prepared.plan->widest_bundle > 0 ||
      prepared.plan->scratch_blocks > 0 || items > prepared.tile_items ||
      items * std::max(prepared.reducer.partial_size, job.binding.item_size) >= kLongTile) {
    return {};
  }
  bind(prepared, job.binding, 0);
  std::vector<Move> moves(prepared.plan->steps.size());
  for (std::size_t i = 0; i < moves.size(); ++i) {
    moves[i].step = &prepared.plan->steps[i];
    resolve(moves[i]);
  }
  return moves;
}

void Operation::resume(const Job& job) {
  begin(job.prepared, job.binding, label_);
  lanes_[0].step = stopped_at_;
  lanes_left_ = stopped_at_ != nullptr ? 1 : 0;
}

bool Operation::resolve(Move& move) {
  move.room = 0;
  if (move.step->bundle == 0 && !coder_) return resolve_value(move);
  part_.lane = move.lane;
  part_.first_item = move.first_item;
  move.count = 0;
  for (int i = 0; i < std::max(move.step->bundle, 1); ++i) {
    part_.step = move.step + i;
    if (!resolve_value(part_)) continue;
    move.count += part_.count;
    move.room +=
        sizeof(Frame) + std::max(part_.items * partial_size_,
                                 coder_ ? longest_payload(*prepared_->codec, part_.items) : 0);
    move.origins = part_.origins;  // All parts have the same peers.
    move.outs = part_.outs;
  }
  return move.room > 0;
}

bool Operation::resolve_value(Move& move) {
  const Step& step = *move.step;
  const Side& side = step.shape.area == Place::input ? binding_->input : binding_->output;
  move.count = side.block(step.shape.block).count;
  if (move.first_item >= move.count && move.first_item > 0) return false;
  move.items = std::min(move.count - move.first_item, prepared_->tile_items);
  move.origins.clear();
  for (const Source& source : step.sources) {
    const Place place = source.place;
    const bool is_term = place.area == Place::input && prepared_->reducer.combine != nullptr;
    move.origins.push_back(
        {source.is_message() ? &members_.channel(source.peer, first_lane_ + move.lane) : nullptr,
         place.area,
         place.area == Place::scratch ? scratch_terms_[tile_number(move, place)] : is_term,
         offset_of(move, place)});
  }
  move.store_offset = offset_of(move, step.store);
  move.outs.clear();
  for (const int to : step.sends)
    move.outs.push_back(&members_.channel(to, first_lane_ + move.lane));
  return true;
}

std::size_t Operation::offset_of(const Move& move, Place place) const {
  if (place.area == Place::none) return 0;
  if (place.area == Place::scratch) return tile_number(move, place) * scratch_stride_;
  const Side& side = place.area == Place::input ? binding_->input : binding_->output;
  return (side.block(place.block).offset + move.first_item) * binding_->item_size;
}

std::size_t Operation::tile_number(const Move& move, Place place) const {
  const int before = place.area == Place::output ? prepared_->plan->scratch_blocks : 0;
  return (before + place.block) * lanes_used_ + move.lane;
}

void Operation::list_waits(Job* job, std::vector<Wait>& waits) {
  const auto wait_for = [&](const Channel* channel, Wait::Cause cause = Wait::late) {
    waits.push_back({members_.rank_of(channel->flow().id), job, cause});
  };
  for (Channel* out : unsettled_) {
    if (!out->settled()) wait_for(out);
  }
  for (Move& move : std::span(lanes_.data(), lanes_used_)) {
    if (move.step == nullptr || !resolve(move)) continue;
    const std::size_t before = waits.size();
    for (const Move::Origin& origin : move.origins) {
      Channel* in = origin.channel;
      if (in == nullptr || (in->peek() && in->oldest().header.label == label_ + move.count))
        continue;
      wait_for(in, in->peek()           ? Wait::disputed
                   : in->is_withdrawn() ? Wait::unreadable
                                        : Wait::late);
    }
    for (Channel* out : move.outs) {
      if (!out->has_credit()) wait_for(out);
    }
    if (waits.size() == before) std::ranges::for_each(move.outs, wait_for);  // For room.
  }
}

}  // namespace ringlet
