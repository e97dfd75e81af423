// The arithmetic of steps whose messages hold frames: bundles, and all steps under a codec.
#include <cstring>

#include "collectives/exec/stepper.hpp"

namespace ringlet {

/// Writes the frames to `message`, unless that is null, and returns their length.
std::size_t Stepper::compute_frames(const ReadyStep& ready, std::byte* message) {
  const std::span unread(unread_.data(), ready.origins.size());
  for (std::size_t i = 0; i < unread.size(); ++i) {
    const bool is_message = ready.origins[i].channel != nullptr;
    unread[i] = is_message ? Payload(messages_[i]->data(), messages_[i]->header.length) : Payload();
  }
  std::size_t length = 0;
  part_.lane = ready.lane;
  part_.first_item = ready.first_item;
  for (int i = 0; i < std::max(ready.step->bundle, 1); ++i) {
    part_.step = ready.step + i;
    if (!resolve_value(part_)) continue;
    const Frame frame =
        compute_frame(part_, gather_frames(part_),
                      message != nullptr ? message + length + sizeof(Frame) : nullptr);
    if (part_.step->store.area == Place::scratch)
      pass_->terms[part_.step->store.block] = frame.terms;
    if (message != nullptr) std::memcpy(message + length, &frame, sizeof frame);
    length += sizeof frame + frame.length;
  }
  require_whole(std::ranges::all_of(unread, &Payload::empty));
  return length;
}

/// Returns the terms in all of a part's operands.
int Stepper::gather_frames(const ReadyStep& part) {
  OperandCheck check = gather_own<false>(part);
  for (std::size_t i = 0; i < part.origins.size(); ++i) {
    payloads_[i] = {};
    if (part.origins[i].channel != nullptr) {
      Frame frame;
      const auto value = take_frame(unread_[i], frame);
      check.add(frame);
      operands_[i] = run_.prepared->packs_from ? unpacked(value, part.items, frame.terms)
                                               : Operand{value.data(), frame.terms > 1};
      if (frame.is_encoded != 0) payloads_[i] = value;
    } else if (coder_ && part.origins[i].area != Place::input) {
      const auto& [buffer, length] = pass_->encodings[block_number(part.step->sources[i].place)];
      payloads_[i] = {buffer.get(), length};
    }
  }
  return check.finish(part.step->store.area == Place::output);
}

/// Writes the step's value where it is stored, and to `room` unless that is null.
Frame Stepper::compute_frame(const ReadyStep& part, int terms, std::byte* room) {
  const Step& step = *part.step;
  const std::size_t items = part.items;
  const auto terms_out = static_cast<std::uint16_t>(terms_after(terms));
  std::size_t operands = step.sources.size();
  const std::span payloads(payloads_.data(), operands);

  // A final value is passed on in the encoding that its owner gave it.
  Payload payload = terms == 0 && operands > 0 ? payloads[0] : Payload();
  if (payload.empty() && items > 0 && step.is_encoded(run_.prepared->encodes_from))
    payload = encode(part, terms == run_.prepared->ranks, room);

  if (!payload.empty()) {
    if (room != nullptr && room != payload.data())
      std::memcpy(room, payload.data(), payload.size());
    if (step.store.area == Place::output) coder_->decode(payload, items, store_of(part));
  } else if (items > 0 && room != nullptr && packs(part)) {
    return {static_cast<std::uint32_t>(combine_packed(part, terms, room)), terms_out};
  } else if (items > 0) {
    if (!std::ranges::all_of(payloads, &Payload::empty)) {
      operands_[0] = {
          std::as_bytes(coder_->sum({operands_.data(), operands}, payloads, items, false)).data(),
          true};
      operands = 1;
    }
    combine<false>(part, operands, terms, room);
  }
  if (coder_ && step.read_again) {
    pass_->encodings[block_number(step.store)] = {
        payload.empty() ? Buffer() : buffers_.copy_of(payload.data(), payload.size()),
        payload.size()};
  }
  return {static_cast<std::uint32_t>(payload.empty() ? items * width(terms_out) : payload.size()),
          terms_out, !payload.empty()};
}

Payload Stepper::encode(const ReadyStep& part, bool finish, std::byte* room) {
  const std::size_t operands = part.step->sources.size();
  const auto values =
      coder_->sum({operands_.data(), operands}, {payloads_.data(), operands}, part.items, finish);
  const std::size_t offset =
      run_.binding->input.block(part.step->shape.block).offset + part.first_item;
  const Payload payload =
      coder_->encode(values, seed_at(mix(run_.seed, members_.rank), offset), room);
  if (run_.dropped != nullptr) coder_->note_loss(values, payload, finish, run_.dropped + offset);
  return payload;
}

}  // namespace ringlet
