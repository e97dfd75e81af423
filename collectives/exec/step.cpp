// The one step function: it takes a step's messages, checks them, computes, and sends.
#include <cstring>

#include "collectives/exec/operation.hpp"
#include "kernels/copy.hpp"

namespace ringlet {

void Operation::bind(const PreparedPlan& prepared, const Binding& binding, std::uint64_t label) {
  prepared_ = &prepared;
  binding_ = &binding;
  bases_[Place::input] = binding.input.base;
  bases_[Place::output] = binding.output.base;
  label_ = label;
  partial_size_ = std::max(prepared.reducer.partial_size, binding.item_size);
}

[[gnu::flatten]] bool Operation::run_short(const Job& job, std::span<const ReadyStep> steps,
                                           std::uint64_t label, int spins) {
  bind(job.prepared, job.binding, label);
  spins_ = spins;
  for (const ReadyStep& ready : steps) {
    stopped_at_ = ready.step;
    if (!run<true>(ready)) return false;
  }
  stopped_at_ = nullptr;
  return unsettled_.empty();
}

/// False if it has to wait.
template <bool kShort>
[[gnu::flatten]] bool Operation::run(const ReadyStep& ready) {
  for (Channel* out : ready.outs) {
    if (!out->has_credit()) return false;
  }
  if (ready.passes_on_input) {
    const ReadyStep::Origin& own = ready.origins[0];
    send(ready, bases_[Place::input] + own.offset, ready.items * width(1), own.terms, nullptr,
         false);
    return true;
  }

  // What needs no message comes first, while the messages are still on their way.
  const bool framed = !kShort && ready.room > 0;
  OperandCheck check = framed ? OperandCheck{} : gather_own<kShort>(ready);
  const std::uint64_t label = label_of(ready);
  for (std::size_t i = 0; i < ready.origins.size(); ++i) {
    Channel* in = ready.origins[i].channel;
    if (in == nullptr) continue;
    const Message* message = nullptr;
    for (; (message = in->peek(label)) == nullptr; relax()) {
      if (!kShort || --spins_ < 0) return false;
    }
    const Header& header = message->header;
    if (header.label != label) {
      explain_length(ready, i);
      return false;  // The monitor asks the peer what it meant.
    }
    require_whole(header.kind == Kind::data || (!kShort && !framed));
    if (framed) continue;
    check.add({header.length, header.terms});
    operands_[i] = {message->data(), header.terms > 1};
  }

  const int terms = framed ? 0 : check.finish(ready.step->store.area == Place::output);
  const int terms_out = terms_after(terms);
  std::size_t bytes = framed ? ready.room : ready.items * width(terms_out);
  const Place kept = ready.step->lendable[binding_->in_place ? 1 : 0];
  const bool may_lend = !kShort && !framed && bytes >= kLongTile && kept.area != Place::none;
  std::byte* lent = may_lend ? bases_[kept.area] + offset_of(ready, kept) : nullptr;
  const bool has_rooms = bytes > kInlineBytes && !ready.outs.empty();
  if (has_rooms && !acquire(ready, bytes, lent, terms_out)) return false;

  const std::byte* value = nullptr;
  try {
    value = kShort ? compute<true>(ready, ready.origins.size(), terms, rooms_[1].data)
                   : compute_long(ready, terms, bytes);
  } catch (const std::exception&) {  // A message that was withdrawn meanwhile may look damaged.
    if (release(ready)) throw;
    return false;
  }
  if (!release(ready)) return false;
  if (!kShort && !framed && ready.step->store.area == Place::scratch)
    pass_->terms[ready.step->store.block] = terms_out;
  send(ready, value, bytes, terms_out, lent, has_rooms);
  return true;
}

/// To each peer goes a loan, or else the room that it has, or else the value inline.
void Operation::send(const ReadyStep& ready, const std::byte* value, std::size_t bytes, int terms,
                     std::byte* lent, bool has_rooms) {
  for (std::size_t i = 0; Channel * out : ready.outs) {
    const bool lends = lent != nullptr && lends_[i++];
    const Region in_place{lends ? lent : const_cast<std::byte*>(value)};
    out->send(label_of(ready), has_rooms && !lends ? rooms_[out->flow().is_neighbour] : in_place,
              bytes, terms, lends ? Kind::loan : Kind::data);
    if (!out->settled() && std::ranges::count(unsettled_, out) == 0) unsettled_.push_back(out);
  }
  if (has_rooms) rooms_ = {};
}

[[gnu::cold, gnu::noinline]] void Operation::explain_length(const ReadyStep& ready,
                                                            std::size_t source) const {
  const int peer = ready.step->sources[source].peer;
  const std::uint64_t sent = ready.origins[source].channel->oldest().header.label - label_;
  if (sent > kMaxBytes || !shape_of(prepared_->signature.collective).listed) return;
  throw Error(ErrorCode::mismatch,
              fmt::format("{} sent {} bytes, {} expected {} bytes", members_.describe(peer),
                          sent * binding_->item_size, members_.describe(members_.rank),
                          ready.count * binding_->item_size),
              {peer, members_.rank});
}

/// Finds the operands that lie on this rank, and begins the check of them all.
template <bool kShort>
OperandCheck Operation::gather_own(const ReadyStep& ready) {
  OperandCheck check{ready.items * width(1), ready.items * width(2),
                     !kShort && coder_ ? longest_payload(*prepared_->codec, ready.items) : 0,
                     prepared_->reducer.combine != nullptr ? prepared_->ranks : 0};
  for (Operand* operand = operands_.data();
       const auto& [channel, area, terms, offset] : ready.origins) {
    if (channel == nullptr) {
      check.add_own(terms);
      *operand = {bases_[area] + offset, terms > 1};
    }
    ++operand;
  }
  return check;
}

[[gnu::noinline]] bool Operation::acquire(const ReadyStep& ready, std::size_t bytes,
                                          const std::byte* lendable, int terms) {
  for (std::size_t i = 0; const Channel* out : ready.outs) {
    Flow& flow = out->flow();
    if (lendable != nullptr && (lends_[i++] = flow.can_lend(lendable, terms > 0))) continue;
    Region& room = rooms_[flow.is_neighbour];
    if (room.data == nullptr) room = flow.acquire(bytes);
    if (room.data != nullptr) continue;
    rooms_ = {};
    return false;
  }
  return true;
}

/// False if a message was withdrawn. The communicator is then about to fail.
bool Operation::release(const ReadyStep& ready) {
  for (const ReadyStep::Origin& origin : ready.origins) {
    if (origin.channel == nullptr || origin.channel->release()) continue;
    rooms_ = {};
    return false;
  }
  return true;
}

/// As compute, for any step. For a message of frames, it sets `bytes` to the length.
[[gnu::noinline]] const std::byte* Operation::compute_long(const ReadyStep& ready, int terms,
                                                           std::size_t& bytes) {
  std::optional<Unlocked> unlocked;
  if (bytes >= kLongTile || coder_) {
    for (const ReadyStep::Origin& origin : ready.origins) {
      if (origin.channel != nullptr) origin.channel->pin();
    }
    unlocked.emplace(mutex_);
  }
  std::byte* const remote = rooms_[0].data;
  std::byte* room = rooms_[1].data != nullptr ? rooms_[1].data : remote;
  const std::byte* value = nullptr;
  if (ready.room > 0) {
    if (room == nullptr && !ready.outs.empty()) room = inline_room_.data();
    bytes = compute_frames(ready, room);
    value = room;
  } else if (fetch_loans(ready)) {
    value = compute<false>(ready, ready.origins.size(), terms, room);
  }
  if (value != nullptr && remote != nullptr && remote != room) copy_bytes(value, bytes, remote);
  return value;
}

// Private memory is lent only as a final value, which can go straight to where it is stored.
bool Operation::fetch_loans(const ReadyStep& ready) {
  for (std::size_t i = 0; i < ready.origins.size(); ++i) {
    Channel* in = ready.origins[i].channel;
    if (in == nullptr || in->oldest().header.kind != Kind::loan) continue;
    operands_[i].data = in->fetch(in->oldest().header.terms == 0 ? store_of(ready) : nullptr);
    if (operands_[i].data == nullptr) return false;
  }
  return true;
}

/// Writes the step's value where it is stored, and to `room` unless that is null. Returns one place
/// where it lies.
template <bool kShort>
const std::byte* Operation::compute(const ReadyStep& ready, std::size_t operands, int terms,
                                    std::byte* room) {
  const Step& step = *ready.step;
  const bool finish = terms == prepared_->ranks;
  const std::size_t bytes = ready.items * width(terms_after(terms));
  const bool only_copies = operands == 1 && !finish;
  std::byte* stored = store_of(ready);
  if (only_copies && stored == operands_[0].data) stored = nullptr;
  std::byte* first = stored != nullptr ? stored : room;
  if (bytes == 0 || (first == nullptr && (only_copies || ready.outs.empty())))
    return operands_[0].data;
  if (first == nullptr) first = inline_room_.data();

  // In place, the output's lines have just been read, and are in the cache anyway. So will be those
  // of a value that is lent.
  const Binding& buffers = *binding_;
  const bool stream =
      !kShort && stored != nullptr && step.store.area == Place::output && !step.read_again &&
      (ready.outs.empty() || room != nullptr) &&
      (buffers.input.total + buffers.output.total) * buffers.item_size > stream_from_ &&
      !(buffers.in_place && buffers.input.total >= buffers.output.total);
  // A slot's lines are in a neighbour's cache, and memcpy takes them over faster than plain stores.
  // So only a value that bypasses our cache goes to its slot in the same pass.
  std::byte* second = stream && operands > 0 ? room : nullptr;

  if (only_copies) {
    copy_bytes(operands_[0].data, bytes, first, second, stream);
  } else if (operands == 0) {
    std::memset(first, 0, bytes);
  } else {
    prepared_->reducer.combine({{operands_.data(), operands},
                                ready.items,
                                first,
                                second,
                                finish,
                                stream,
                                prepared_->ranks,
                                std::bit_cast<double>(prepared_->signature.scale_bits)});
  }
  if (room != nullptr && room != first && second == nullptr) copy_bytes(first, bytes, room);
  return second != nullptr ? second : first;
}

template bool Operation::run<false>(const ReadyStep&);
template OperandCheck Operation::gather_own<false>(const ReadyStep&);
template const std::byte* Operation::compute<false>(const ReadyStep&, std::size_t, int, std::byte*);

}  // namespace ringlet
