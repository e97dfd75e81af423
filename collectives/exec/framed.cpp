// The arithmetic of steps whose messages hold frames: bundles, and all steps under a codec.
#include <cstring>

#include "collectives/exec/operation.hpp"

namespace ringlet {

Operation::Tile Operation::frames_of(const Lane& lane) const {
  Tile all{false, 0, label_};
  for (Lane part = lane; part.step != lane.step + std::max(lane.step->bundle, 1); ++part.step) {
    const Tile tile = tile_of(part);
    if (!tile.exists) continue;
    all.exists = true;
    all.label += tile.label - label_;
    all.room +=
        sizeof(Frame) + std::max(tile.items * partial_size_,
                                 coder_ ? longest_payload(*prepared_->codec, tile.items) : 0);
  }
  return all;
}

/// Writes the frames to `message`, unless that is null, and returns their length.
std::size_t Operation::compute_frames(const Lane& lane, std::byte* message) {
  const std::span inputs(inputs_.data(), lane.step->sources.size());
  for (auto& [channel, in, unread] : inputs)
    unread = channel != nullptr ? Payload(in->data(), in->header.length) : Payload();
  std::size_t length = 0;
  for (Lane part = lane; part.step != lane.step + std::max(lane.step->bundle, 1); ++part.step) {
    const Tile tile = tile_of(part);
    if (!tile.exists) continue;
    const int terms = gather<false>(part, tile.items, true);
    const Frame frame = compute_frame(
        part, tile.items, terms, message != nullptr ? message + length + sizeof(Frame) : nullptr);
    if (part.step->store.area == Place::scratch)
      scratch_terms(part, part.step->store) = frame.terms;
    if (message != nullptr) std::memcpy(message + length, &frame, sizeof frame);
    length += sizeof frame + frame.length;
  }
  for (const Input& input : inputs) require_whole(input.unread.empty());
  return length;
}

/// Writes the step's value where it is stored, and to `room` unless that is null.
Frame Operation::compute_frame(const Lane& lane, std::size_t items, int terms, std::byte* room) {
  const Step& step = *lane.step;
  const auto terms_out = static_cast<std::uint16_t>(terms_after(terms));
  std::size_t operands = step.sources.size();
  const std::span payloads(payloads_.data(), operands);

  // A final value is passed on in the encoding that its owner gave it.
  Payload payload = terms == 0 && operands > 0 ? payloads[0] : Payload();
  if (payload.empty() && items > 0 && step.is_encoded(prepared_->encodes_from))
    payload = encode(lane, items, terms == prepared_->ranks, room);

  if (!payload.empty()) {
    if (room != nullptr && room != payload.data())
      std::memcpy(room, payload.data(), payload.size());
    if (step.store.area == Place::output) coder_->decode(payload, items, address(lane, step.store));
  } else if (items > 0) {
    if (!std::ranges::all_of(payloads, &Payload::empty)) {
      operands_[0] = {
          std::as_bytes(coder_->sum({operands_.data(), operands}, payloads, items, false)).data(),
          true};
      operands = 1;
    }
    compute<false>(lane, items, operands, terms, room);
  }
  if (coder_ && step.read_again) coder_->keep(place_number(lane, step.store), payload);
  return {static_cast<std::uint32_t>(payload.empty() ? items * width(terms_out) : payload.size()),
          terms_out, !payload.empty()};
}

Payload Operation::encode(const Lane& lane, std::size_t items, bool finish, std::byte* room) {
  const std::size_t operands = lane.step->sources.size();
  const auto values =
      coder_->sum({operands_.data(), operands}, {payloads_.data(), operands}, items, finish);
  const std::size_t offset = binding_->input.block(lane.step->shape.block).offset + lane.first_item;
  const Payload payload = coder_->encode(values, seed_at(mix(seed_, members_.rank), offset), room);
  if (dropped_ != nullptr) coder_->note_loss(values, payload, finish, dropped_ + offset);
  return payload;
}

std::size_t Operation::place_number(const Lane& lane, Place place) const {
  return (place.block + (place.area == Place::output ? prepared_->plan->scratch_blocks : 0)) *
             lanes_used_ +
         lane.number;
}

}  // namespace ringlet
