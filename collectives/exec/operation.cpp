#include "collectives/exec/operation.hpp"

#include <cstring>

#include "kernels/copy.hpp"
#include "topology/machine.hpp"

// A reduction's value counts its terms: 1 for an input, more for a partial. The step that brings it
// to the number of ranks finishes it, and from then on it has 0, as all moved data has.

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

Operation::Operation(Members& members, Preparer& preparer, BufferPool& buffers)
    : members_(members),
      preparer_(preparer),
      buffers_(buffers),
      lane_count_(lanes_on(members.topology)),
      stream_from_(cache_share(members)),
      operands_(members.size),
      arrivals_(members.size),
      unread_(members.size),
      payloads_(members.size),
      rooms_(members.size) {}

void Operation::begin(Job& job, std::uint64_t history, std::size_t steps_done) {
  job_ = &job;
  history_ = history;
  seed_ = job.seed != 0 ? job.seed : history;
  if (job.script) {
    sequence_ = job.script(seed_);
    return begin_phase();
  }
  begin_plan(job.prepared, job.binding);
  lanes_[0].step += steps_done;
}

// All phases carry the call's label. Channels keep their messages in order.
void Operation::begin_phase() {
  lanes_used_ = lanes_left_ = 0;
  const Phase* phase = sequence_.next();
  if (phase == nullptr) return;
  seed_ = phase->call.seed != 0 ? phase->call.seed : mix(seed_, 1);
  dropped_ = phase->dropped;
  preparer_.prepare(*phase, phase_plan_, phase_binding_);
  begin_plan(phase_plan_, phase_binding_);
}

void Operation::begin_plan(const PreparedPlan& prepared, const Binding& binding) {
  const Plan& plan = *prepared.plan;
  prepared_ = &prepared;
  binding_ = &binding;
  partial_size_ = std::max(prepared.reducer.partial_size, binding.item_size);
  longest_block_ = std::max(binding.input.longest, binding.output.longest);
  // In place, the output's lines have just been read, and are in the cache anyway.
  stream_ = (binding.input.total + binding.output.total) * binding.item_size > stream_from_ &&
            !(binding.in_place && binding.input.total >= binding.output.total);

  lanes_used_ = 0;
  do {
    lanes_[lanes_used_] = {lanes_used_, lanes_used_ * prepared.tile_items, plan.steps.data()};
  } while (++lanes_used_ < lane_count_ && lanes_used_ * prepared.tile_items < longest_block_);
  lanes_left_ = lanes_used_;

  const std::size_t items = std::min(prepared.tile_items, longest_block_);
  if (plan.scratch_blocks > 0) {
    scratch_stride_ =
        items * partial_size_ < 64 ? items * partial_size_ : (items * partial_size_ + 63) / 64 * 64;
    scratch_terms_.resize(static_cast<std::size_t>(lanes_used_) * plan.scratch_blocks);
    scratch_ = buffers_.take(scratch_terms_.size() * scratch_stride_);
  }
  coder_.reset();
  if (prepared.codec != nullptr)
    coder_.emplace(prepared, items, (plan.scratch_blocks + plan.blocks) * lanes_used_, buffers_);
}

void Operation::end() {
  job_ = nullptr;
  dropped_ = nullptr;
  sequence_ = {};
  coder_.reset();
  scratch_.reset();
  unsettled_.clear();
}

bool Operation::advance() {
  bool moved = false;
  for (Lane& lane : std::span(lanes_.data(), lanes_used_)) {
    const std::vector<Step>& steps = prepared_->plan->steps;
    while (lane.step != nullptr && (is_framed(lane) ? try_framed(lane) : try_step(lane))) {
      moved = true;
      lane.step += std::max(lane.step->bundle, 1);
      if (lane.step != steps.data() + steps.size()) continue;
      lane.first_item += lane_count_ * prepared_->tile_items;
      lane.step = lane.first_item < longest_block_ ? steps.data() : nullptr;
      lanes_left_ -= lane.step == nullptr ? 1 : 0;
      break;
    }
  }
  if (!unsettled_.empty()) {
    moved |= std::erase_if(unsettled_, [](const auto& entry) {
               return entry.first->settled(entry.second);
             }) > 0;
  }
  if (job_->script && done()) begin_phase();
  return moved;
}

inline bool Operation::try_step(const Lane& lane) {
  const Step& step = *lane.step;
  const std::optional<Tile> tile = tile_of(lane);
  if (!tile) return true;
  if (!has_credit(lane)) return false;
  const int terms = gather_operands(lane, *tile);
  if (terms < 0) return false;
  const int terms_out = terms_after(step, terms);
  const std::size_t bytes = tile->items * width(terms_out);
  const Place kept = step.lendable[binding_->in_place ? 1 : 0];
  const std::byte* lendable =
      bytes >= kShortestLoan && kept.area != Place::none ? address(lane, kept) : nullptr;
  if (!reserve(lane, lendable, terms_out, bytes)) return false;

  if (bytes > 0)
    compute(lane, tile->items, step.sources.size(), terms, {rooms_.data(), step.sends.size()});
  if (!loans_stand(lane)) return false;
  if (step.store.area == Place::scratch) scratch_terms(lane, step.store) = terms_out;
  send(lane, *tile, lendable, terms_out, bytes);
  release(lane);
  return true;
}

bool Operation::has_credit(const Lane& lane) {
  return std::ranges::all_of(
      lane.step->sends, [&](int to) { return members_.channel(to, lane.number).has_credit(); });
}

int Operation::terms_after(const Step& step, int terms) const {
  if (terms == 0 || terms == prepared_->ranks) return 0;
  if (step.store.area == Place::output) fail(ErrorCode::system, "a peer sent a damaged message");
  return terms;
}

void Operation::release(const Lane& lane) {
  for (std::size_t i = 0; const Source& source : lane.step->sources) {
    if (source.is_message()) members_.channel(source.peer, lane.number).release(arrivals_[i]);
    ++i;
  }
}

/// Returns its terms.
int Operation::take_local(const Lane& lane, Place place, Operand& operand) {
  const int terms = place.area == Place::scratch ? scratch_terms(lane, place)
                    : place.area == Place::input && prepared_->reducer.combine != nullptr ? 1
                                                                                          : 0;
  operand = {address(lane, place), terms > 1};
  return terms;
}

// The label also carries the block's length, so both ends are known to cut the same tiles.
std::optional<Operation::Tile> Operation::tile_of(const Lane& lane) const {
  const Place shape = lane.step->shape;
  const Binding& binding = *binding_;
  const std::size_t count =
      (shape.area == Place::input ? binding.input : binding.output).block(shape.block).count;
  if (lane.first_item >= count && lane.first_item > 0) return std::nullopt;
  return Tile{std::min(count - lane.first_item, prepared_->tile_items), history_ + count};
}

/// The terms in all sources, or negative if one is not there.
inline int Operation::gather_operands(const Lane& lane, const Tile& tile) {
  int terms = 0;
  for (std::size_t i = 0; i < lane.step->sources.size(); ++i) {
    const Source& source = lane.step->sources[i];
    if (!source.is_message()) {
      terms += take_local(lane, source.place, operands_[i]);
      continue;
    }
    const Arrival arrival = arrivals_[i] = members_.channel(source.peer, lane.number).peek();
    if (!arrival) return -1;
    const Header& header = *arrival.header;
    if (!expects(header, tile)) {
      explain_length(header, tile, source.peer);
      return -1;  // The monitor asks the peer what it meant.
    }
    operands_[i] = {header.kind == Kind::loan ? borrow(lane, source.peer, arrival) : arrival.data,
                    header.terms > 1};
    if (operands_[i].data == nullptr) return -1;
    terms += header.terms;
  }
  return terms;
}

// Private memory is lent only as a final value, which can go straight to where it is stored.
const std::byte* Operation::borrow(const Lane& lane, int peer, Arrival loan) {
  const bool is_stored = loan.header->terms == 0 && lane.step->store.area != Place::none;
  return members_.channel(peer, lane.number)
      .borrow(loan, is_stored ? address(lane, lane.step->store) : nullptr);
}

bool Operation::loans_stand(const Lane& lane) {
  for (std::size_t i = 0; i < lane.step->sources.size(); ++i) {
    const Source& source = lane.step->sources[i];
    if (source.is_message() &&
        !members_.channel(source.peer, lane.number).still_stands(arrivals_[i]))
      return false;
  }
  return true;
}

inline bool Operation::expects(const Header& header, const Tile& tile) const {
  return header.label == tile.label && header.length == tile.items * width(header.terms) &&
         (header.terms == 0 || prepared_->reducer.combine != nullptr);
}

void Operation::explain_length(const Header& header, const Tile& tile, int peer) const {
  const std::uint64_t sent = header.label - history_;
  if (sent > kMaxBytes || !shape_of(prepared_->signature.collective).listed) return;
  throw Error(ErrorCode::mismatch,
              fmt::format("{} sent {} bytes, {} expected {} bytes", members_.describe(peer),
                          sent * binding_->item_size, members_.describe(members_.rank),
                          (tile.label - history_) * binding_->item_size),
              {peer, members_.rank});
}

bool Operation::reserve(const Lane& lane, const std::byte* lendable, int terms, std::size_t bytes) {
  std::size_t i = 0;
  for (const int to : lane.step->sends) {
    Link& link = members_.peer(to).link();
    const bool lends = lendable != nullptr && link.can_lend(lendable, terms > 0);
    std::byte* room = link.reserve(lends ? kInlineBytes : bytes);
    if (room == nullptr) return false;
    rooms_[i++] = lends ? nullptr : room;
  }
  return true;
}

void Operation::send(const Lane& lane, const Tile& tile, const std::byte* lendable, int terms,
                     std::size_t bytes) {
  std::size_t i = 0;
  for (const int to : lane.step->sends) {
    Channel& channel = members_.channel(to, lane.number);
    const bool lends = rooms_[i++] == nullptr;
    lends ? channel.lend(tile.label, lendable, bytes, terms)
          : channel.commit(tile.label, bytes, terms);
    if (!lends && !members_.uses_network) continue;
    const std::uint64_t mark = channel.peer().link().mark();
    if (lends || !channel.peer().link().settled(mark)) unsettled_[&channel] = mark;
  }
}

void Operation::compute(const Lane& lane, std::size_t items, std::size_t operands, int terms,
                        std::span<std::byte* const> rooms) {
  const Step& step = *lane.step;
  const bool finish = terms == prepared_->ranks;
  const std::size_t bytes = items * width(finish ? 0 : terms);
  std::byte* stored = step.store.area == Place::none ? nullptr : address(lane, step.store);
  std::byte* sent = nullptr;
  bool read_again = step.read_again;
  for (std::byte* room : rooms) {
    sent = sent == nullptr ? room : sent;
    read_again |= room == nullptr;
  }
  const bool only_copies = operands == 1 && !finish;
  if (only_copies && stored == operands_[0].data) stored = nullptr;
  std::byte* first = stored != nullptr ? stored : sent;

  const bool stream =
      stream_ && stored != nullptr && step.store.area == Place::output && !read_again;

  // A slot's lines are in a neighbour's cache, and memcpy takes them over faster than plain stores.
  // So only a value that bypasses our cache goes to its slot in the same pass.
  std::byte* second = stream ? sent : nullptr;

  if (first == nullptr) return;
  if (only_copies) {
    copy_bytes(operands_[0].data, bytes, first, second, stream);
  } else if (operands == 0) {
    std::memset(first, 0, bytes);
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
  // Links of one kind mostly lend the same room.
  const std::byte* value = second != nullptr ? second : first;
  const std::byte* filled = value;
  for (std::byte* room : rooms) {
    if (room == nullptr || room == value || room == filled) continue;
    copy_bytes(value, bytes, room);
    filled = room;
  }
}

std::byte* Operation::address(const Lane& lane, Place place) const {
  if (place.area == Place::scratch) {
    return scratch_.get() + (place.block * lanes_used_ + lane.number) * scratch_stride_;
  }
  const Binding& binding = *binding_;
  const Side& side = place.area == Place::input ? binding.input : binding.output;
  return side.base + (side.block(place.block).offset + lane.first_item) * binding.item_size;
}

std::uint16_t& Operation::scratch_terms(const Lane& lane, Place place) {
  return scratch_terms_[place.block * lanes_used_ + lane.number];
}

void Operation::list_waits(std::vector<Wait>& waits) {
  for (const auto& [channel, mark] : unsettled_)
    waits.push_back({members_.rank_of(&channel->peer()), job_});
  for (const Lane& lane : std::span(lanes_.data(), lanes_used_)) {
    if (lane.step == nullptr) continue;
    std::size_t room = 0;
    const std::optional<Tile> tile = is_framed(lane) ? frames_of(lane, room) : tile_of(lane);
    if (!tile) continue;
    for (const Source& source : lane.step->sources) {
      if (!source.is_message()) continue;
      const Arrival arrival = members_.channel(source.peer, lane.number).peek();
      if (!arrival || !(is_framed(lane) ? arrival.header->label == tile->label
                                        : expects(*arrival.header, *tile))) {
        waits.push_back({source.peer, job_, bool(arrival)});
      }
    }
    for (const int to : lane.step->sends) {
      Channel& channel = members_.channel(to, lane.number);
      if (!channel.has_credit() ||
          channel.reserve(std::max(room, tile->items * partial_size_)) == nullptr)
        waits.push_back({to, job_});
    }
  }
}

}  // namespace ringlet
