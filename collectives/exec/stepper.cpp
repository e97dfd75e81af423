// The one step function: it takes a step's messages, checks them, computes, and sends.
#include "collectives/exec/stepper.hpp"

#include <cstring>

#include "kernels/copy.hpp"
#include "topology/machine.hpp"

namespace ringlet {
namespace {

/// The bytes of the last-level cache that this rank can count on: half its share, since the program
/// and other virtual machines use the cache too. A larger call writes its final output with
/// non-temporal stores, since the output would only push other data out.
std::size_t cache_share(const Members& members) {
  const Machine& machine = this_machine();
  const std::size_t neighbours =
      members.topology.hosts()[members.topology.host_of(members.rank)].size();
  const std::size_t places =
      static_cast<std::size_t>(machine.cpus_per_last_cache) * members.topology.crowding();
  return machine.last_cache / 2 / std::clamp<std::size_t>(places, 1, neighbours);
}

}  // namespace

Stepper::Stepper(Members& members, BufferPool& buffers, std::size_t most_origins,
                 std::vector<Channel*>& unsettled)
    : members_(members),
      buffers_(buffers),
      unsettled_(unsettled),
      stream_from_(cache_share(members)),
      messages_(most_origins),
      unread_(most_origins),
      operands_(most_origins),
      payloads_(most_origins),
      lends_(most_origins) {}

void Stepper::bind(const PreparedPlan& prepared, const Binding& binding, std::uint64_t label) {
  run_.prepared = &prepared;
  run_.binding = &binding;
  run_.label = label;
  bases_[Place::input] = binding.input.base;
  bases_[Place::output] = binding.output.base;
  partial_size_ = std::max(prepared.reducer.partial_size, binding.item_size);
}

void Stepper::begin(const Run& run) {
  run_ = run;
  bind(*run.prepared, *run.binding, run.label);
  const std::size_t items = std::min(run.prepared->tile_items, run.longest_block());
  const std::size_t bytes = items * partial_size_;
  scratch_stride_ = bytes < 64 ? bytes : (bytes + 63) / 64 * 64;
  if (run.prepared->codec != nullptr) coder_.emplace(*run.prepared, items, buffers_);
}

void Stepper::end() {
  coder_.reset();
  unpacked_.clear();
  rooms_ = {};
}

[[gnu::flatten]] std::size_t Stepper::run_short(const Job& job, std::span<const ReadyStep> steps,
                                                std::uint64_t label, int spins) {
  bind(job.prepared, job.binding, label);
  spins_ = spins;
  for (const ReadyStep& ready : steps) {
    Value value;
    if (!gather<true>(ready, value)) return &ready - steps.data();
    if (!ready.passes_on_input) {
      compute<true>(ready, value);
      if (!release(ready)) return &ready - steps.data();
    }
    send(ready, value);
  }
  return steps.size();
}

[[gnu::flatten]] bool Stepper::gather() {
  const ReadyStep& ready = pass_->next;
  if (!gather<false>(ready, value_ = {})) return false;
  for (std::size_t i = 0; i < ready.origins.size(); ++i) {
    if (ready.origins[i].channel != nullptr) messages_[i]->is_pinned = true;
  }
  return pass_->has_begun = true;
}

template <bool kShort>
bool Stepper::gather(const ReadyStep& ready, Value& value) {
  for (Channel* out : ready.outs) {
    if (!out->has_credit()) return false;
  }
  if (ready.passes_on_input) {
    const ReadyStep::Origin& own = ready.origins[0];
    value = {own.terms, ready.items * width(1), nullptr, false, bases_[Place::input] + own.offset};
    return true;
  }

  // What needs no message comes first, while the messages are still on their way.
  const bool framed = !kShort && ready.room > 0;
  OperandCheck check = framed ? OperandCheck{} : gather_own<kShort>(ready);
  const std::uint64_t label = label_of(ready);
  for (std::size_t i = 0; i < ready.origins.size(); ++i) {
    Channel* in = ready.origins[i].channel;
    if (in == nullptr) continue;
    Message* message = nullptr;
    for (; (message = in->peek(label)) == nullptr; relax()) {
      if (!kShort) expect(ready);
      if (!kShort || --spins_ < 0) return false;
      in->flow().poll_network();
    }
    messages_[i] = message;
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

  value.terms = framed ? 0 : check.finish(ready.step->store.area == Place::output);
  value.bytes = framed ? ready.room : ready.items * width(terms_after(value.terms));
  const Place kept = ready.step->lendable[run_.binding->in_place ? 1 : 0];
  if (!kShort && !framed && value.bytes >= kLongTile && kept.area != Place::none && !packs(ready))
    value.lendable = bases_[kept.area] + offset_of(ready, kept);
  value.has_rooms = value.bytes > kInlineBytes && !ready.outs.empty();
  return !value.has_rooms || acquire(ready, value.bytes, value.lendable, terms_after(value.terms));
}

/// A message from another host that is only to be stored may arrive in its place.
[[gnu::noinline]] void Stepper::expect(const ReadyStep& ready) {
  const std::size_t bytes = ready.items * width(0);
  Channel* in = ready.origins[0].channel;
  if (bytes >= kLongTile && ready.room == 0 && ready.origins.size() == 1 &&
      !run_.prepared->packs_from && ready.step->store.area == Place::output &&
      !in->flow().is_neighbour) {
    in->expect(label_of(ready), {store_of(ready), bytes});
  }
}

void Stepper::compute() {
  unpacked_.clear();
  if (!pass_->next.passes_on_input) compute<false>(pass_->next, value_);
}

template <bool kShort>
void Stepper::compute(const ReadyStep& ready, Value& value) {
  std::byte* const remote = rooms_[0].data;
  std::byte* room = rooms_[1].data != nullptr ? rooms_[1].data : remote;
  if (!kShort && ready.room > 0) {
    if (room == nullptr && !ready.outs.empty()) room = inline_room_.data();
    value.bytes = compute_frames(ready, room);
    value.data = room;
  } else if (kShort || fetch_operands(ready)) {
    if (!kShort && room != nullptr && packs(ready)) {
      value.bytes = combine_packed(ready, value.terms, room);
      value.data = room;
    } else {
      value.data = combine<kShort>(ready, ready.origins.size(), value.terms, room);
    }
  }
  if (remote != nullptr && remote != room && value.data != nullptr)
    copy_bytes(value.data, value.bytes, remote);
}

[[gnu::flatten]] void Stepper::send() {
  const ReadyStep& ready = pass_->next;
  if (ready.room == 0 && ready.step->store.area == Place::scratch)
    pass_->terms[ready.step->store.block] = terms_after(value_.terms);
  send(ready, value_);
  pass_->step_on();
}

/// Sends each peer a loan if possible, or else the room acquired for it, or else the value inline.
void Stepper::send(const ReadyStep& ready, const Value& value) {
  const int terms = terms_after(value.terms);
  for (std::size_t i = 0; Channel * out : ready.outs) {
    if (value.lendable != nullptr && lends_[i++]) {
      out->lend(label_of(ready), {value.lendable, value.bytes}, terms);
    } else {
      const Region in_place{const_cast<std::byte*>(value.data)};
      out->send(label_of(ready), value.has_rooms ? rooms_[out->flow().is_neighbour] : in_place,
                value.bytes, terms);
    }
    if (!out->settled() && std::ranges::count(unsettled_, out) == 0) unsettled_.push_back(out);
  }
  if (value.has_rooms) rooms_ = {};
}

[[gnu::cold, gnu::noinline]] void Stepper::explain_length(const ReadyStep& ready,
                                                          std::size_t source) const {
  const int peer = ready.step->sources[source].peer;
  const std::uint64_t sent = messages_[source]->header.label - run_.label;
  if (sent > kMaxBytes || !shape_of(run_.prepared->signature.collective).listed) return;
  throw Error(ErrorCode::mismatch,
              fmt::format("{} sent {} bytes, {} expected {} bytes", members_.describe(peer),
                          sent * run_.binding->item_size, members_.describe(members_.rank),
                          ready.count * run_.binding->item_size),
              {peer, members_.rank});
}

/// Finds the operands that lie on this rank, and begins the check of them all.
template <bool kShort>
OperandCheck Stepper::gather_own(const ReadyStep& ready) {
  OperandCheck check{ready.items * width(1), ready.items * width(2),
                     !kShort && coder_ ? longest_payload(*run_.prepared->codec, ready.items) : 0,
                     run_.prepared->reducer.combine != nullptr ? run_.prepared->ranks : 0,
                     !kShort && run_.prepared->packs_from};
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

[[gnu::noinline]] bool Stepper::acquire(const ReadyStep& ready, std::size_t bytes,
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

bool Stepper::release(const ReadyStep& ready) {
  for (std::size_t i = 0; i < ready.origins.size(); ++i) {
    Channel* in = ready.origins[i].channel;
    if (in == nullptr || in->release(*messages_[i])) continue;
    rooms_ = {};
    return false;
  }
  return true;
}

// Fetches loans, and unpacks. Private memory is lent only as a final value, which can go straight
// to where it is stored.
bool Stepper::fetch_operands(const ReadyStep& ready) {
  for (std::size_t i = 0; i < ready.origins.size(); ++i) {
    Channel* in = ready.origins[i].channel;
    if (in == nullptr) continue;
    const Header& header = messages_[i]->header;
    if (header.kind == Kind::loan) {
      operands_[i].data = in->fetch(*messages_[i], header.terms == 0 ? store_of(ready) : nullptr);
      if (operands_[i].data == nullptr) return false;
    }
    if (run_.prepared->packs_from)
      operands_[i] = unpacked({operands_[i].data, header.length}, ready.items, header.terms);
  }
  return true;
}

/// Writes the step's value where it is stored, and to `room` unless that is null. Returns one place
/// where it lies.
template <bool kShort>
const std::byte* Stepper::combine(const ReadyStep& ready, std::size_t operands, int terms,
                                  std::byte* room) {
  const Step& step = *ready.step;
  const bool finish = terms == run_.prepared->ranks;
  const std::size_t bytes = ready.items * width(terms_after(terms));
  const bool only_copies = operands == 1 && !finish;
  std::byte* stored = store_of(ready);
  if (only_copies && stored == operands_[0].data) stored = nullptr;
  std::byte* first = stored != nullptr ? stored : room;
  if (bytes == 0 || (first == nullptr && (only_copies || ready.outs.empty())))
    return operands_[0].data;
  if (first == nullptr) first = inline_room_.data();

  // `stream` chooses non-temporal stores. They do not help in place, where the output's lines have
  // just been read into the cache, nor for a lent value, which is about to be read.
  const Binding& buffers = *run_.binding;
  const bool stream =
      !kShort && stored != nullptr && step.store.area == Place::output && !step.read_again &&
      (ready.outs.empty() || room != nullptr) &&
      (buffers.input.total + buffers.output.total) * buffers.item_size > stream_from_ &&
      !(buffers.in_place && buffers.input.total >= buffers.output.total);
  const auto write = [&](std::byte* result, std::byte* copy, bool streams) {
    if (only_copies) {
      copy_bytes(operands_[0].data, bytes, result, copy, streams);
    } else if (operands == 0) {
      std::memset(result, 0, bytes);
    } else {
      run_.prepared->reducer.combine({{operands_.data(), operands},
                                      ready.items,
                                      result,
                                      copy,
                                      finish,
                                      streams,
                                      run_.prepared->ranks,
                                      std::bit_cast<double>(run_.prepared->signature.scale_bits)});
    }
  };
  const bool streams_room = bytes >= kManyBytes && room != nullptr && room == rooms_[1].data &&
                            should_stream_to(room, bytes);
  if (room == nullptr || room == first) {
    write(first, nullptr, stream || streams_room);
  } else if (!stream || operands == 0) {
    // A copy takes a slot's cache lines back from their reader faster than a sum does.
    write(first, nullptr, false);
    copy_bytes(first, bytes, room, nullptr, streams_room);
  } else {
    // Compute twice instead of copying: the operands are in the cache, and the result is not.
    write(first, streams_room ? nullptr : room, true);
    if (streams_room) write(room, nullptr, true);
  }
  return stream && !streams_room && room != nullptr ? room : first;
}

template OperandCheck Stepper::gather_own<false>(const ReadyStep&);
template const std::byte* Stepper::combine<false>(const ReadyStep&, std::size_t, int, std::byte*);

}  // namespace ringlet
