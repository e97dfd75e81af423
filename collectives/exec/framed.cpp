// The executor's steps whose messages hold frames: bundles, and all steps under a codec.
#include <cstring>

#include "collectives/exec/operation.hpp"

namespace ringlet {

bool Operation::try_framed(const Lane& lane) {
  const Step& head = *lane.step;
  std::size_t room = 0;
  const std::optional<Tile> all = frames_of(lane, room);
  if (!all) return true;
  if (!has_credit(lane)) return false;
  for (std::size_t i = 0; i < head.sources.size(); ++i) {
    unread_[i] = {};
    if (!head.sources[i].is_message()) continue;
    const Arrival arrival = arrivals_[i] =
        members_.channel(head.sources[i].peer, lane.number).peek();
    if (!arrival) return false;
    if (arrival.header->label != all->label) {
      explain_length(*arrival.header, *all, head.sources[i].peer);
      return false;
    }
    require_whole(arrival.header->kind == Kind::data);
    unread_[i] = {arrival.data, arrival.header->length};
  }
  if (!loans_stand(lane) || !reserve(lane, nullptr, 0, room)) return false;

  std::byte* const message = head.sends.empty() ? nullptr : rooms_[0];
  std::size_t length = 0;
  for (Lane part = lane; part.step != &head + std::max(head.bundle, 1); ++part.step) {
    const std::optional<Tile> tile = tile_of(part);
    if (!tile) continue;
    const int terms = gather_frames(part, tile->items);
    const Frame frame = compute_frame(
        part, tile->items, terms, message != nullptr ? message + length + sizeof(Frame) : nullptr);
    if (part.step->store.area == Place::scratch)
      scratch_terms(part, part.step->store) = frame.terms;
    if (message != nullptr) std::memcpy(message + length, &frame, sizeof frame);
    length += sizeof frame + frame.length;
  }
  if (!loans_stand(lane)) return false;  // This rank may have been given up while it read.
  for (std::size_t i = 0; i < head.sources.size(); ++i) require_whole(unread_[i].empty());
  for (std::size_t i = 1; i < head.sends.size(); ++i) {
    if (rooms_[i] != message && rooms_[i] != rooms_[i - 1]) std::memcpy(rooms_[i], message, length);
  }
  send(lane, *all, nullptr, 0, length);
  release(lane);
  return true;
}

/// Also adds up the room that their message may need.
std::optional<Operation::Tile> Operation::frames_of(const Lane& lane, std::size_t& room) const {
  Tile all{0, history_};
  for (Lane part = lane; part.step != lane.step + std::max(lane.step->bundle, 1); ++part.step) {
    const std::optional<Tile> tile = tile_of(part);
    if (!tile) continue;
    all.label += tile->label - history_;
    room += sizeof(Frame) + std::max(tile->items * partial_size_,
                                     coder_ ? longest_payload(*prepared_->codec, tile->items) : 0);
  }
  return room > 0 ? std::optional(all) : std::nullopt;
}

/// Returns the terms in all sources.
int Operation::gather_frames(const Lane& lane, std::size_t items) {
  const FrameLengths lengths{items * width(1), items * width(2),
                             coder_ ? longest_payload(*prepared_->codec, items) : 0};
  int terms = 0;
  for (std::size_t i = 0; i < lane.step->sources.size(); ++i) {
    const Source& source = lane.step->sources[i];
    if (!source.is_message()) {
      terms += take_local(lane, source.place, operands_[i]);
      payloads_[i] = coder_ && source.place.area != Place::input
                         ? coder_->kept(place_number(lane, source.place))
                         : Payload();
      continue;
    }
    Frame frame;
    const auto value = take_frame(unread_[i], lengths, frame);
    // Final values are never added. Their sum would be wider than the place for it.
    require_whole(frame.terms == 0 ? items == 0 || lane.step->sources.size() == 1
                                   : prepared_->reducer.combine != nullptr);
    operands_[i] = {value.data(), frame.terms > 1};
    payloads_[i] = frame.is_encoded != 0 ? value : Payload();
    terms += frame.terms;
  }
  return terms;
}

/// Writes the step's value where it is stored, and to `room` unless that is null.
Frame Operation::compute_frame(const Lane& lane, std::size_t items, int terms, std::byte* room) {
  const Step& step = *lane.step;
  const auto terms_out = static_cast<std::uint16_t>(terms_after(step, terms));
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
    compute(lane, items, operands, terms, {&room, room != nullptr ? 1U : 0U});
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
