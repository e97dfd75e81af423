// One communicator's lane within a flow: messages in order, both ways, with credits of their own,
// so that no channel blocks another. The data lock guards it.
//
// The wide lane differs in two ways, since many passes share it. Its messages are taken by their
// labels, and are in order only among those of one label. And its credit decides whether another
// pass may begin, but never holds up one that has.
#pragma once

#include <algorithm>
#include <utility>

#include "transport/flow/flow.hpp"

namespace ringlet {

/// A channel takes this many messages, of any size, before its reader has to make room.
inline constexpr int kChannelDepth = 2;

class Channel {
 public:
  Channel(Flow& flow, std::uint64_t key) : flow_(flow), key_(key) {}
  Flow& flow() const { return flow_; }

  bool has_credit() { return spent_ < kWindow || look_for_credit(); }
  /// Whether what is unread leaves room on a link with this round trip.
  bool has_room(Microseconds round_trip);
  /// The channel must have credit. Lent memory must stay as it is until the channel has settled.
  void send(std::uint64_t label, const Region& region, std::size_t length, int terms, Kind kind);
  /// As Flow::settled for all that was sent, and no loan is out.
  bool settled() { return (mark_ == 0 && loans_ == 0) || look_again(); }

  /// The oldest message, or null if there is none or it is flawed. Only the wide lane needs a
  /// label.
  const Message* peek(std::uint64_t label = 0);
  /// What `peek` has found.
  const Message& oldest() const { return *oldest_; }
  /// Keeps that message where it lies until it is released, so that it can be read with no lock.
  void pin() { pinned_ = oldest_; }
  /// As Link's, for a pinned loan. If this fails, so does `release`.
  const std::byte* fetch(std::byte* spare);
  /// Drops that message. False if it was withdrawn, and then nothing more is seen to arrive.
  bool release();
  bool is_withdrawn() const { return oldest_ != nullptr && oldest_->flaw == Flaw::withdrawn; }

 private:
  friend class Flow;

  // A message costs 1 to 16 credits, by its size. The reader returns them with its own messages,
  // or at the latest by the half window, so the other half is always there to be filled.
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
  bool find(std::uint64_t label);
  bool keeps_direct();
  void drop_from_inbox();
  void file(Message& message) {
    spent_ -= message.header.credits;
    inbox_.emplace(is_wide_ ? message.header.label : 0, std::move(message));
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
  // A message that is awaited comes straight from the link. Any other waits in the inbox.
  bool has_direct_ = false;
  bool is_unreadable_ = false;
  Message* oldest_ = nullptr;
  const Message* pinned_ = nullptr;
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
  loans_ += kind == Kind::loan ? 1 : 0;
}

inline const Message* Channel::peek(std::uint64_t label) {
  if (!has_direct_ && inbox_.empty()) {
    if (!flow_.receive(direct_)) return oldest_ = nullptr;
    keeps_direct();
  }
  return (has_direct_ || find(label)) && oldest_->flaw == Flaw::none ? oldest_ : nullptr;
}

/// For a message that has just been read from the link. One that is not for this channel is sorted.
inline bool Channel::keeps_direct() {
  const Header& header = direct_.header;
  if (header.channel != key_ || header.kind > Kind::loan || direct_.flaw != Flaw::none ||
      is_wide_) {
    flow_.sort(direct_);
    return false;
  }
  spent_ -= header.credits;
  oldest_ = &direct_;
  return has_direct_ = true;
}

inline const std::byte* Channel::fetch(std::byte* spare) {
  const std::byte* data = flow_.link_->fetch(*oldest_, spare);
  is_unreadable_ = data == nullptr;
  return data;
}

inline bool Channel::release() {
  Message& message = *oldest_;
  const bool was_loan = message.header.kind == Kind::loan;
  pinned_ = nullptr;
  if ((was_loan || message.region.data != nullptr) && (!flow_.release(message) || is_unreadable_)) {
    message.flaw = Flaw::withdrawn;
    return false;
  }
  owed_ += cost(message.header.length);
  traffic_->received += message.header.length;
  if (!std::exchange(has_direct_, false)) drop_from_inbox();
  if (owed_ >= kWindow / 2 || was_loan) flow_.send({key_, was_loan, 0, 0, pay(), Kind::credit});
  return true;
}

}  // namespace ringlet
