// Makes steps ready: finds their tiles in the buffers, and their peers' channels.
#include "collectives/exec/stepper.hpp"

namespace ringlet {

bool Stepper::take_up(Pass& pass) {
  pass_ = &pass;
  bases_[Place::scratch] = pass.scratch.get();
  return pass.is_resolved = pass.is_resolved || resolve(pass.next);
}

std::vector<ReadyStep> Stepper::short_steps(const Job& job) {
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

bool Stepper::resolve(ReadyStep& ready) {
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
                                 coder_ ? longest_payload(*run_.prepared->codec, part_.items) : 0);
    ready.origins = part_.origins;  // All parts have the same peers.
    ready.outs = part_.outs;
  }
  return ready.room > 0;
}

bool Stepper::resolve_value(ReadyStep& ready) {
  const Step& step = *ready.step;
  const Side& side = step.shape.area == Place::input ? run_.binding->input : run_.binding->output;
  ready.count = side.block(step.shape.block).count;
  if (ready.first_item >= ready.count && ready.first_item > 0) return false;
  ready.items = std::min(ready.count - ready.first_item, run_.prepared->tile_items);
  ready.origins.clear();
  for (const Source& source : step.sources) {
    const Place place = source.place;
    const bool is_term = place.area == Place::input && run_.prepared->reducer.combine != nullptr;
    ready.origins.push_back(
        {source.is_message() ? &members_.channel(source.peer, ready.lane) : nullptr, place.area,
         place.area == Place::scratch ? pass_->terms[place.block] : is_term,
         offset_of(ready, place)});
  }
  ready.store_offset = offset_of(ready, step.store);
  ready.passes_on_input = step.sources.size() == 1 && step.sources[0].place.area == Place::input &&
                          step.store.area == Place::none &&
                          ready.items * run_.binding->item_size <= kInlineBytes;
  ready.outs.clear();
  for (const int to : step.sends) ready.outs.push_back(&members_.channel(to, ready.lane));
  return true;
}

std::size_t Stepper::offset_of(const ReadyStep& ready, Place place) const {
  if (place.area == Place::none) return 0;
  if (place.area == Place::scratch) return place.block * scratch_stride_;
  const Side& side = place.area == Place::input ? run_.binding->input : run_.binding->output;
  return (side.block(place.block).offset + ready.first_item) * run_.binding->item_size;
}

}  // namespace ringlet
