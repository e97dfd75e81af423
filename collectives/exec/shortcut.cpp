#include "collectives/exec/shortcut.hpp"

#include "kernels/copy.hpp"
#include "transport/links/shm_link.hpp"

namespace ringlet {

// In such a plan every message is an input, and every sum is finished and stored.
bool Shortcut::suits(const Call& call, const Job& job, const Members& members) {
  const Plan* plan = job.prepared.plan;
  if (plan == nullptr || !plan->is_one_round() || job.script || !is_plain(call) ||
      shape_of(call.collective).listed || members.uses_network ||
      static_cast<std::size_t>(members.size) > kMostRanks) {
    return false;
  }
  const std::size_t items = std::max(job.binding.input.longest, job.binding.output.longest);
  return items <= job.prepared.tile_items &&
         items * std::max<std::size_t>(job.prepared.reducer.partial_size, 1) < kShortestLoan &&
         std::ranges::none_of(plan->steps, [](const Step& step) {
           return step.read_again || (step.sources.size() > 1 && !step.sends.empty());
         });
}

void Shortcut::aim(const Call& call, const Job& job, Members& members) {
  model_ = call;
  prepared_ = job.prepared;
  terms_ = prepared_.reducer.combine != nullptr ? 1 : 0;
  moves_.clear();
  const auto& [input, output, item_size, in_place] = job.binding;
  const auto offset = [size = item_size](const Side& side, int block) {
    return side.block(block).offset * size;
  };
  items_ = std::max(input.longest, output.longest);
  bytes_ = items_ * item_size;
  input_bytes_ = input.total * item_size;
  output_bytes_ = output.total * item_size;
  in_place_distance_ = offset(input, members.rank) - offset(output, members.rank);
  for (const Step& step : prepared_.plan->steps) {
    Move& move = moves_.emplace_back();
    for (const Source& source : step.sources) {
      move.origins.push_back(source.is_message()
                                 ? Origin{&members.channel(source.peer, 0), 0}
                                 : Origin{nullptr, offset(input, source.place.block)});
    }
    if (step.store.area == Place::output) move.output_offset = offset(output, step.store.block);
    for (const int to : step.sends) move.channels.push_back(&members.channel(to, 0));
  }
}

std::size_t Shortcut::run(const Call& call, std::uint64_t history, int spins) const {
  std::size_t left = moves_.size();
  for (const Move& move : moves_) {
    if (!try_move(move, call, history + items_, spins)) break;
    --left;
  }
  return left;
}

[[gnu::always_inline]] inline bool Shortcut::try_move(const Move& move, const Call& call,
                                                      std::uint64_t label, int spins) const {
  Operand operands[kMostRanks];
  Arrival arrivals[kMostRanks];
  std::byte* rooms[kMostRanks];
  const std::size_t sources = move.origins.size();
  const std::size_t sends = move.channels.size();

  for (std::size_t i = 0; i < sends; ++i) {
    if (!move.channels[i]->has_credit()) return false;
  }
  for (std::size_t i = 0; i < sources; ++i) {
    const auto [channel, offset] = move.origins[i];
    if (channel == nullptr) {
      operands[i] = {static_cast<const std::byte*>(call.input) + offset, false};
      continue;
    }
    while (!(arrivals[i] = channel->peek<ShmLink>())) {
      if (--spins < 0) return false;
      relax();
    }
    if (arrivals[i].header->label != label || arrivals[i].header->length != bytes_) return false;
    operands[i] = {arrivals[i].data, false};
  }
  for (std::size_t i = 0; i < sends; ++i) {
    if ((rooms[i] = move.channels[i]->reserve<ShmLink>(bytes_)) == nullptr) return false;
  }

  for (std::size_t i = 0; i < sends; ++i) {
    if (i == 0 || rooms[i] != rooms[0]) copy_bytes(operands[0].data, bytes_, rooms[i]);
    move.channels[i]->commit<ShmLink>(label, bytes_, terms_);
  }
  if (move.output_offset != kNowhere && bytes_ > 0) {
    std::byte* output = static_cast<std::byte*>(call.output) + move.output_offset;
    if (sources > 1) {
      prepared_.reducer.combine(
          {{operands, sources}, items_, output, nullptr, true, false, prepared_.ranks, call.scale});
    } else if (output != operands[0].data) {
      copy_bytes(operands[0].data, bytes_, output);
    }
  }
  if (bytes_ > kInlineBytes) {
    for (std::size_t i = 0; i < sources; ++i) {
      Channel* channel = move.origins[i].channel;
      if (channel != nullptr && !channel->still_stands(arrivals[i])) return false;
    }
  }
  for (std::size_t i = 0; i < sources; ++i) {
    if (Channel* channel = move.origins[i].channel) channel->release<ShmLink>(arrivals[i]);
  }
  return true;
}

}  // namespace ringlet
