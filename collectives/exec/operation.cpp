#include "collectives/exec/operation.hpp"

#include <cstring>

#include "kernels/copy.hpp"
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
      inputs_(is_tagged ? 1 : members.size),
      operands_(inputs_.size()),
      payloads_(inputs_.size()),
      lends_(inputs_.size()) {}

void Operation::begin(const PreparedPlan& prepared, const Binding& binding, std::uint64_t label) {
  prepared_ = &prepared;
  binding_ = &binding;
  label_ = label;
  partial_size_ = std::max(prepared.reducer.partial_size, binding.item_size);
  longest_block_ = std::max(binding.input.longest, binding.output.longest);
  int used = 0;
  do {
    lanes_[used] = {used, used * prepared.tile_items, prepared.plan->steps.data()};
  } while (++used < lane_count_ && used * prepared.tile_items < longest_block_);
  lanes_left_ = lanes_used_ = used;
  if (prepared.plan->scratch_blocks > 0 || prepared.codec != nullptr) begin_scratch();
}

void Operation::begin_scratch() {
  const Plan& plan = *prepared_->plan;
  const std::size_t items = std::min(prepared_->tile_items, longest_block_);
  if (plan.scratch_blocks > 0) {
    scratch_stride_ =
        items * partial_size_ < 64 ? items * partial_size_ : (items * partial_size_ + 63) / 64 * 64;
    scratch_terms_.resize(static_cast<std::size_t>(lanes_used_) * plan.scratch_blocks);
    scratch_ = buffers_.take(scratch_terms_.size() * scratch_stride_);
  }
  if (prepared_->codec != nullptr)
    coder_.emplace(*prepared_, items, (plan.scratch_blocks + plan.blocks) * lanes_used_, buffers_);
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
  for (Lane& lane : std::span(lanes_.data(), lanes_used_)) {
    const std::vector<Step>& steps = prepared_->plan->steps;
    while (lane.step != nullptr && step<false>(lane)) {
      moved = true;
      lane.step += std::max(lane.step->bundle, 1);
      if (lane.step != steps.data() + steps.size()) continue;
      lane.first_item += lane_count_ * prepared_->tile_items;
      lane.step = lane.first_item < longest_block_ ? steps.data() : nullptr;
      lanes_left_ -= lane.step == nullptr ? 1 : 0;
      break;
    }
  }
  return std::erase_if(unsettled_, std::mem_fn(&Channel::settled)) > 0 || moved;
}

bool Operation::is_short(const Job& job) {
  const PreparedPlan& prepared = job.prepared;
  const std::size_t items = std::max(job.binding.input.longest, job.binding.output.longest);
  return prepared.plan != nullptr && !prepared.plan->steps.empty() && !job.script &&
         prepared.codec == nullptr && prepared.plan->widest_bundle == 0 &&
         prepared.plan->scratch_blocks == 0 && items <= prepared.tile_items &&
         items * std::max(prepared.reducer.partial_size, job.binding.item_size) < kLongTile;
}

bool Operation::run_short(const Job& job, std::uint64_t label, int spins) {
  begin(job.prepared, job.binding, label);
  for (const Step& next : job.prepared.plan->steps) {
    while (!step<true>({0, 0, &next})) {
      lanes_[0].step = &next;
      if (--spins < 0) return false;
      relax();
    }
  }
  lanes_[0].step = nullptr;
  lanes_left_ = 0;
  return unsettled_.empty();
}

template <bool kShort>
[[gnu::always_inline]] inline bool Operation::step(const Lane& lane) {
  const Step& step = *lane.step;
  const bool framed = !kShort && is_framed(lane);
  const Tile tile = framed ? frames_of(lane) : tile_of(lane);
  if (!tile.exists) return true;
  for (const int to : step.sends) {
    if (!channel(to, lane).has_credit()) return false;
  }
  if (!has_messages<kShort>(lane, tile)) return false;

  const int terms = framed ? 0 : gather<kShort>(lane, tile.items, false);
  const int terms_out = terms_after(terms);
  std::size_t bytes = framed ? tile.room : tile.items * width(terms_out);
  const std::byte* lent = kShort || framed || bytes < kLongTile ? nullptr : lendable(lane);
  const bool has_rooms = bytes > kInlineBytes && !step.sends.empty();
  if (has_rooms && !acquire(lane, bytes, lent, terms_out)) return false;

  const std::byte* value = nullptr;
  try {
    value = kShort ? compute<true>(lane, tile.items, step.sources.size(), terms,
                                   has_rooms ? rooms_[1].data : nullptr)
                   : compute_long(lane, tile, terms, bytes);
  } catch (const std::exception&) {  // A message that was withdrawn meanwhile may look damaged.
    if (release(step)) throw;
    return false;
  }
  if (!release(step)) return false;
  if (!framed && step.store.area == Place::scratch) scratch_terms(lane, step.store) = terms_out;

  for (std::size_t i = 0; const int to : step.sends) {
    Channel& out = channel(to, lane);
    const bool lends = lent != nullptr && lends_[i++];
    const Region in_place{const_cast<std::byte*>(lends ? lent : value)};
    out.send(tile.label, has_rooms && !lends ? rooms_[out.flow().is_neighbour] : in_place, bytes,
             terms_out, lends ? Kind::loan : Kind::data);
    if (!out.settled() && std::ranges::count(unsettled_, &out) == 0) unsettled_.push_back(&out);
  }
  if (has_rooms) rooms_ = {};
  return true;
}

/// False if a message was withdrawn. The communicator is then about to fail.
inline bool Operation::release(const Step& step) {
  for (const Input& input : std::span(inputs_.data(), step.sources.size())) {
    if (input.channel == nullptr || input.channel->release()) continue;
    rooms_ = {};
    return false;
  }
  return true;
}

// The label also carries the block's length, so both ends are known to cut the same tiles.
Operation::Tile Operation::tile_of(const Lane& lane) const {
  const Place shape = lane.step->shape;
  const std::size_t count =
      (shape.area == Place::input ? binding_->input : binding_->output).block(shape.block).count;
  if (lane.first_item >= count && lane.first_item > 0) return {};
  return {true, std::min(count - lane.first_item, prepared_->tile_items), label_ + count};
}

template <bool kShort>
[[gnu::always_inline]] inline bool Operation::has_messages(const Lane& lane, const Tile& tile) {
  for (Input* input = inputs_.data(); const Source& source : lane.step->sources) {
    input->channel = source.is_message() ? &channel(source.peer, lane) : nullptr;
    if (source.is_message()) {
      const Message* message = input->message = input->channel->peek();
      if (message == nullptr) return false;
      if (message->header.label != tile.label) {
        explain_length(message->header, tile, source.peer);
        return false;  // The monitor asks the peer what it meant.
      }
      require_whole(message->header.kind == Kind::data || (!kShort && !is_framed(lane)));
    }
    ++input;
  }
  return true;
}

void Operation::explain_length(const Header& header, const Tile& tile, int peer) const {
  const std::uint64_t sent = header.label - label_;
  if (sent > kMaxBytes || !shape_of(prepared_->signature.collective).listed) return;
  throw Error(ErrorCode::mismatch,
              fmt::format("{} sent {} bytes, {} expected {} bytes", members_.describe(peer),
                          sent * binding_->item_size, members_.describe(members_.rank),
                          (tile.label - label_) * binding_->item_size),
              {peer, members_.rank});
}

/// Finds and checks a step's operands. Returns the terms in them all.
template <bool kShort>
[[gnu::always_inline]] inline int Operation::gather(const Lane& lane, std::size_t items,
                                                    bool framed) {
  const bool reduces = prepared_->reducer.combine != nullptr;
  const bool coded = !kShort && coder_;
  OperandCheck check{items * width(1), items * width(2),
                     coded ? longest_payload(*prepared_->codec, items) : 0,
                     reduces ? prepared_->ranks : 0};
  for (std::size_t i = 0; const Source& source : lane.step->sources) {
    Payload payload;
    if (source.is_message()) {
      const Message& message = *inputs_[i].message;
      Frame frame{message.header.length, message.header.terms};
      const std::byte* data = framed ? take_frame(inputs_[i].unread, frame).data() : message.data();
      check.add(frame);
      operands_[i] = {data, frame.terms > 1};
      if (frame.is_encoded != 0) payload = {data, frame.length};
    } else {
      const Place place = source.place;
      const int terms = !kShort && place.area == Place::scratch ? scratch_terms(lane, place)
                        : place.area == Place::input && reduces ? 1
                                                                : 0;
      check.add_own(terms);
      operands_[i] = {address(lane, place), terms > 1};
      if (coded && place.area != Place::input) payload = coder_->kept(place_number(lane, place));
    }
    if (framed) payloads_[i] = payload;
    ++i;
  }
  return check.finish(lane.step->store.area == Place::output);
}

const std::byte* Operation::lendable(const Lane& lane) const {
  const Place kept = lane.step->lendable[binding_->in_place ? 1 : 0];
  return kept.area != Place::none ? address(lane, kept) : nullptr;
}

bool Operation::acquire(const Lane& lane, std::size_t bytes, const std::byte* lendable, int terms) {
  for (std::size_t i = 0; const int to : lane.step->sends) {
    Flow& flow = members_.flow(to);
    if (lendable != nullptr && (lends_[i++] = flow.can_lend(lendable, terms > 0))) continue;
    Region& room = rooms_[flow.is_neighbour];
    if (room.data == nullptr) room = flow.acquire(bytes);
    if (room.data != nullptr) continue;
    rooms_ = {};
    return false;
  }
  return true;
}

/// As compute, for any step. For a message of frames, it sets `bytes` to the length.
const std::byte* Operation::compute_long(const Lane& lane, const Tile& tile, int terms,
                                         std::size_t& bytes) {
  const std::span inputs(inputs_.data(), lane.step->sources.size());
  std::optional<Unlocked> unlocked;
  if (bytes >= kLongTile || coder_) {
    for (const Input& input : inputs) {
      if (input.channel != nullptr) input.channel->pin();
    }
    unlocked.emplace(mutex_);
  }
  auto [remote, near] = std::pair(rooms_[0].data, rooms_[1].data);
  std::byte* room = near != nullptr ? near : remote;
  const std::byte* value = nullptr;
  if (is_framed(lane)) {
    if (room == nullptr && !lane.step->sends.empty()) room = inline_room_.data();
    bytes = compute_frames(lane, room);
    value = room;
  } else if (fetch_loans(lane)) {
    value = compute<false>(lane, tile.items, inputs.size(), terms, room);
  }
  if (value != nullptr && remote != nullptr && remote != room) copy_bytes(value, bytes, remote);
  return value;
}

// Private memory is lent only as a final value, which can go straight to where it is stored.
bool Operation::fetch_loans(const Lane& lane) {
  const Place store = lane.step->store;
  for (std::size_t i = 0; i < lane.step->sources.size(); ++i) {
    const auto& [channel, message, unread] = inputs_[i];
    if (channel == nullptr || message->header.kind != Kind::loan) continue;
    const bool is_stored = message->header.terms == 0 && store.area != Place::none;
    operands_[i].data = channel->fetch(is_stored ? address(lane, store) : nullptr);
    if (operands_[i].data == nullptr) return false;
  }
  return true;
}

/// Writes the step's value where it is stored, and to `room` unless that is null. Returns one place
/// where it lies.
template <bool kShort>
[[gnu::always_inline]] inline const std::byte* Operation::compute(const Lane& lane,
                                                                  std::size_t items,
                                                                  std::size_t operands, int terms,
                                                                  std::byte* room) {
  const Step& step = *lane.step;
  const bool finish = terms == prepared_->ranks;
  const std::size_t bytes = items * width(terms_after(terms));
  const bool only_copies = operands == 1 && !finish;
  std::byte* stored = step.store.area == Place::none ? nullptr : address(lane, step.store);
  if (only_copies && stored == operands_[0].data) stored = nullptr;
  std::byte* first = stored != nullptr ? stored : room;
  if (bytes == 0) return nullptr;
  if (first == nullptr && (only_copies || step.sends.empty())) return operands_[0].data;
  if (first == nullptr) first = inline_room_.data();

  // In place, the output's lines have just been read, and are in the cache anyway. So will be those
  // of a value that is lent.
  const Binding& buffers = *binding_;
  const bool stream =
      !kShort && stored != nullptr && step.store.area == Place::output && !step.read_again &&
      (step.sends.empty() || room != nullptr) &&
      (buffers.input.total + buffers.output.total) * buffers.item_size > stream_from_ &&
      !(buffers.in_place && buffers.input.total >= buffers.output.total);
  // A slot's lines are in a neighbour's cache, and memcpy takes them over faster than plain stores.
  // So only a value that bypasses our cache goes to its slot in the same pass.
  std::byte* second = stream ? room : nullptr;

  if (only_copies) {
    copy_bytes(operands_[0].data, bytes, first, second, stream);
  } else if (operands == 0) {
    std::memset(first, 0, bytes);
    second = nullptr;
  } else {
    prepared_->reducer.combine({{operands_.data(), operands},
                                items,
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

std::byte* Operation::address(const Lane& lane, Place place) const {
  if (place.area == Place::scratch)
    return scratch_.get() + (place.block * lanes_used_ + lane.number) * scratch_stride_;
  const Side& side = place.area == Place::input ? binding_->input : binding_->output;
  return side.base + (side.block(place.block).offset + lane.first_item) * binding_->item_size;
}

void Operation::list_waits(Job* job, std::vector<Wait>& waits) {
  for (Channel* out : unsettled_) {
    if (!out->settled()) waits.push_back({members_.rank_of(out->flow().id), job});
  }
  for (const Lane& lane : std::span(lanes_.data(), lanes_used_)) {
    if (lane.step == nullptr) continue;
    const Tile tile = is_framed(lane) ? frames_of(lane) : tile_of(lane);
    if (!tile.exists) continue;
    const std::size_t before = waits.size();
    for (const Source& source : lane.step->sources) {
      if (!source.is_message()) continue;
      Channel& in = channel(source.peer, lane);
      const Message* message = in.peek();
      if (message == nullptr) {
        waits.push_back({source.peer, job, in.is_withdrawn() ? Wait::unreadable : Wait::late});
      } else if (message->header.label != tile.label) {
        waits.push_back({source.peer, job, Wait::disputed});
      }
    }
    for (const int to : lane.step->sends) {
      if (!channel(to, lane).has_credit()) waits.push_back({to, job});
    }
    if (waits.size() > before) continue;
    for (const int to : lane.step->sends) waits.push_back({to, job});  // For room.
  }
}

// For framed.cpp.
template int Operation::gather<false>(const Lane&, std::size_t, bool);
template const std::byte* Operation::compute<false>(const Lane&, std::size_t, std::size_t, int,
                                                    std::byte*);

}  // namespace ringlet
