// A channel's slow paths. They are out of line to keep a short call's code small.
#include "transport/flow/channel.hpp"

namespace ringlet {

bool Channel::has_less_out_than(int credits) {
  if (spent_ >= credits) flow_.sort_all();
  return spent_ < credits;
}

bool Channel::look_for_credit() {
  const Microseconds round_trip = flow_.news().round_trip;
  const bool is_long_stream = key_ % kChannelsPerPeer == kTaggedLane && round_trip >= kLongLink;
  return is_wide_ || (is_long_stream ? has_room(round_trip) : has_less_out_than(kWindow));
}

// Credits come back a round trip after the message left, and on a full link both wait in queues. So
// the window is five round trips at the flow's recent best rate, within its share of
// RINGLET_MEMORY, but at least 2 MB. Bytes count as they are sent, so after any codec.
bool Channel::has_room(Microseconds round_trip) {
  const std::size_t bytes =
      std::min(flow_.throughput().bytes_in(5 * round_trip), flow_.spare_memory());
  return has_less_out_than(std::max(4 * kWindow, static_cast<int>(bytes / kBytesACredit)));
}

void Channel::lend(std::uint64_t label, std::span<std::byte> memory, int terms) {
  ++loans_;
  send(label, {memory.data(), -1, lease_}, memory.size(), terms,
       flow_.is_neighbour ? Kind::loan : Kind::data);
}

void Channel::take_back() {
  if (!lease_ || settled() || mark_ != 0) return;
  try {
    flow_.for_each_lent(lease_, [&](Message& message) {
      Region copy = Region::from(flow_.office_.buffers, message.header.length);
      std::copy_n(message.region.data, message.header.length, copy.data);
      message.region = std::move(copy);
    });
  } catch (const OutOfMemory&) {  // The caller then waits for the acknowledgements.
  }
}

bool Channel::look_again() {
  if (loans_ > 0) flow_.sort_all();
  if (lease_ && lease_.others() == 0) loans_ = 0;
  if (flow_.settled(mark_)) mark_ = 0;
  return mark_ == 0 && loans_ == 0;
}

Message* Channel::find(std::uint64_t label) {
  while (!inbox_.contains(queue_of(label))) {
    if (!flow_.receive(direct_)) return nullptr;
    if (keeps_direct()) return &direct_;
  }
  return &inbox_.lower_bound(queue_of(label))->second;
}

/// The caller's memory that the flow's next message may arrive in, if any. All earlier messages
/// must have been sorted into their channels.
Region Channel::place_for(const Header& header) {
  const auto place = places_.extract(queue_of(header.label));
  if (!place || has_direct_ || inbox_.contains(place.key())) return {};
  const auto [label, memory] = place.mapped();
  if (header.label != label || header.length != memory.size() || header.terms != 0) return {};
  return {memory.data(), -1, lease_};
}

const std::byte* Channel::fetch(Message& loan, std::byte* spare) const {
  const std::byte* data = flow_.link_->fetch(loan, spare);
  if (data == nullptr) loan.flaw = Flaw::withdrawn;
  return data;
}

bool Channel::release_memory(Message& message) {
  if (!places_.empty()) places_.erase(queue_of(message.header.label));
  if (!flow_.release(message)) message.flaw = Flaw::withdrawn;
  return message.flaw == Flaw::none;
}

bool Channel::is_withdrawn(std::uint64_t label) {
  const Message* oldest = has_direct_ ? &direct_ : find(label);
  return oldest != nullptr && oldest->flaw == Flaw::withdrawn;
}

void Channel::drop_from_inbox(std::uint64_t label) {
  inbox_.erase(inbox_.lower_bound(queue_of(label)));
}

}  // namespace ringlet
