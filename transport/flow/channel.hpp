// One lane of one communicator within a flow. It carries messages in order, both ways. It has
// credits of its own, so a slow receiver bounds memory and blocks no other channel. The data lock
// guards it.
//
// Within a host, each pass under way has its own lane. Between hosts only a call's first four
// passes do, and all later ones share the wide lane, which differs in two ways. Its messages are
// found by their labels, and are in order only within one label. And its credit decides only
// whether another pass may begin. A pass that has begun is never held up, so the oldest can always
// finish, as the verifier assumes.
#pragma once

#include <algorithm>
#include <span>
#include <utility>

#include "transport/flow/flow.hpp"

namespace ringlet {

/// A channel takes this many messages, of any size, before its reader has to make room.
inline constexpr int kChannelDepth = 2;

class Channel {
 public:
  Channel(Flow& flow, std::uint64_t key)
      : flow_(flow), key_(key), lease_(flow.is_neighbour ? Share() : Share::of()) {}
  Flow& flow() const { return flow_; }

  bool has_credit() { return spent_ < kWindow || look_for_credit(); }
  /// Whether the window for a link with this round trip allows more unread messages.
  bool has_room(Microseconds round_trip);
  /// `send` and `lend` need credit. Lent memory must stay valid until the channel has settled, and
  /// must not change before the other process has it.
  void send(std::uint64_t label, const Region& region, std::size_t length, int terms,
            Kind kind = Kind::data);
  void lend(std::uint64_t label, std::span<std::byte> memory, int terms);
  /// Copies the lent messages that another host has not acknowledged yet, since they may have to be
  /// sent again. The call can then end without waiting. If memory is short, they stay lent.
  void take_back();
  /// Whether all that was sent has settled (see Flow::settled), and all loans are returned.
  bool settled() { return (mark_ == 0 && loans_ == 0) || look_again(); }

  /// The oldest message, or null if there is none or it is flawed. Only the wide lane needs a
  /// label.
  Message* peek(std::uint64_t label = 0);
  /// Lets the awaited message from another host arrive straight in `memory`. That happens only if
  /// it is a final value of this size, and next in its flow. Any other message goes to the pool.
  void expect(std::uint64_t label, std::span<std::byte> memory) {
    places_.try_emplace(queue_of(label), label, memory);
  }
  /// See Link::fetch. The loan must be pinned. If this fails, so does `release`.
  const std::byte* fetch(Message& loan, std::byte* spare) const;
  /// Drops the message that `peek` gave. False if its sender withdrew it; `peek` then gives no
  /// more.
  bool release(Message& message);
  bool is_withdrawn(std::uint64_t label = 0);

 private:
  friend class Flow;

  // A message costs 1 to 16 credits, by its size. The reader returns credits with its own messages,
  // or by themselves once it owes half the window. So the sender can always fill the other half.
  static constexpr std::size_t kBytesACredit = 8192;
  static constexpr int kLargestCost = 16;
  static constexpr int kWindow = 2 * kChannelDepth * kLargestCost;
  static int cost(std::size_t length) {
    return static_cast<int>(std::min<std::size_t>(1 + length / kBytesACredit, kLargestCost));
  }

  std::uint8_t pay() { return static_cast<std::uint8_t>(std::exchange(owed_, 0)); }
  bool look_again();
  bool has_less_out_than(int credits);
  bool look_for_credit();
  std::uint64_t queue_of(std::uint64_t label) const { return is_wide_ ? label : 0; }
  Message* find(std::uint64_t label);
  Region place_for(const Header& header);
  bool keeps_direct();
  bool release_memory(Message& message);
  void drop_from_inbox(std::uint64_t label);
  void file(Message& message) {
    spent_ -= message.header.credits;
    inbox_.emplace(queue_of(message.header.label), std::move(message));
  }
  template <class Visit>
  void for_each_waiting(Visit visit) {
    if (has_direct_) visit(direct_);
    for (auto& [label, message] : inbox_) visit(message);
  }

  Flow& flow_;
  std::uint64_t key_;
  bool is_wide_ = key_ % kChannelsPerPeer == kWideLane;
  Traffic* traffic_ = nullptr;  // Set whenever the flow hands the channel out.
  int spent_ = 0;
  int owed_ = 0;
  std::uint64_t loans_ = 0;
  std::uint64_t mark_ = 0;
  // Between hosts, the owner of all the caller's memory that is lent or being filled.
  Share lease_;
  std::map<std::uint64_t, std::pair<std::uint64_t, std::span<std::byte>>> places_;  // With labels.
  // A message that is awaited comes straight from the link. Any other waits in the inbox.
  bool has_direct_ = false;
  std::multimap<std::uint64_t, Message> inbox_;
  Message direct_;
};

inline void Channel::send(std::uint64_t label, const Region& region, std::size_t length, int terms,
                          Kind kind) {
  mark_ = flow_.send({key_, label, static_cast<std::uint32_t>(length),
                      static_cast<std::uint16_t>(terms), pay(), kind},
                     region);
  spent_ += cost(length);
  traffic_->sent += length;
}

inline Message* Channel::peek(std::uint64_t label) {
  if (!has_direct_ && inbox_.empty()) {
    if (!flow_.receive(direct_)) return nullptr;
    keeps_direct();
  }
  Message* oldest = has_direct_ ? &direct_ : find(label);
  return oldest != nullptr && oldest->flaw == Flaw::none ? oldest : nullptr;
}

/// Keeps the message just read into `direct_` if it is this channel's data. Otherwise the flow
/// sorts it, and this returns false.
inline bool Channel::keeps_direct() {
  const Header& header = direct_.header;
  if (header.channel != key_ || header.kind > Kind::loan || direct_.flaw != Flaw::none ||
      is_wide_) {
    flow_.sort(direct_);
    return false;
  }
  spent_ -= header.credits;
  return has_direct_ = true;
}

inline bool Channel::release(Message& message) {
  const bool was_loan = message.header.kind == Kind::loan;
  message.is_pinned = false;
  if ((was_loan || message.region.data != nullptr) && !release_memory(message)) return false;
  owed_ += cost(message.header.length);
  traffic_->received += message.header.length;
  if (!std::exchange(has_direct_, false)) drop_from_inbox(message.header.label);
  if (owed_ >= kWindow / 2 || was_loan) flow_.send({key_, was_loan, 0, 0, pay(), Kind::credit});
  return true;
}

}  // namespace ringlet
