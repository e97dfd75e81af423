// A channel's rarer ways, which stay out of a short call's code.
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

// Credits come back a round trip after the message left, and later if it had to wait for others.
bool Channel::has_room(Microseconds round_trip) {
  const std::size_t bytes =
      std::min(flow_.throughput().bytes_in(3 * round_trip), flow_.spare_memory());
  return has_less_out_than(std::max(4 * kWindow, static_cast<int>(bytes / kBytesACredit)));
}

bool Channel::look_again() {
  if (loans_ > 0) flow_.sort_all();
  if (flow_.settled(mark_)) mark_ = 0;
  return mark_ == 0 && loans_ == 0;
}

bool Channel::find(std::uint64_t label) {
  if (!is_wide_) label = 0;
  for (oldest_ = nullptr; !inbox_.contains(label);) {
    if (!flow_.receive(direct_)) return false;
    if (keeps_direct()) return true;
  }
  oldest_ = &inbox_.lower_bound(label)->second;
  return true;
}

void Channel::drop_from_inbox() {
  inbox_.erase(inbox_.lower_bound(is_wide_ ? oldest_->header.label : 0));
}

}  // namespace ringlet
