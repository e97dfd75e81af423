// One communicator's lane within a flow: messages in order, both ways, with credits of their own,
// so that no channel blocks another. The data lock guards it.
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

  bool has_credit() {
    if (spent_ >= kWindow) flow_.sort_all();
    return spent_ < kWindow;
  }
  /// The channel must have credit. Lent memory must stay as it is until the channel has settled.
  void send(std::uint64_t label, const Region& region, std::size_t length, int terms, Kind kind);
  /// As Flow::settled for all that was sent, and no loan is out.
  bool settled() { return (mark_ == 0 && loans_ == 0) || look_again(); }

  /// The oldest message, or null if there is none or it is flawed.
  const Message* peek() {
    return (has_oldest_ || take_next()) && oldest_.flaw == Flaw::none ? &oldest_ : nullptr;
  }
  /// What `peek` has found.
  const Message& oldest() const { return oldest_; }
  /// Keeps that message where it lies until it is released, so that it can be read with no lock.
  void pin() { is_pinned_ = true; }
  /// As Link's, for a pinned loan. If this fails, so does `release`.
  const std::byte* fetch(std::byte* spare);
  /// Drops that message. False if it was withdrawn, and then nothing more is seen to arrive.
  bool release();
  bool is_withdrawn() const { return has_oldest_ && oldest_.flaw == Flaw::withdrawn; }

 private:
  friend class Flow;

  // A message costs 1 to 16 credits, by its size. The reader returns them with its own messages,
  // or at the latest by the half window, so the other half is always there to be filled.
  static constexpr int kLargestCost = 16;
  static constexpr int kWindow = 2 * kChannelDepth * kLargestCost;
  static int cost(std::size_t length) {
    return static_cast<int>(std::min<std::size_t>(1 + length / 8192, kLargestCost));
  }

  std::uint8_t pay() { return static_cast<std::uint8_t>(std::exchange(owed_, 0)); }
  bool look_again();
  bool take_next();

  Flow& flow_;
  std::uint64_t key_;
  Traffic* traffic_ = nullptr;  // Set whenever the flow hands the channel out.
  int spent_ = 0;
  int owed_ = 0;
  std::uint64_t loans_ = 0;
  std::uint64_t mark_ = 0;
  std::list<Message> inbox_;  // Behind the oldest. They stood in the way of another channel's.
  bool has_oldest_ = false;
  bool is_pinned_ = false;
  bool is_unreadable_ = false;
  Message oldest_;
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

inline bool Channel::look_again() {
  if (loans_ > 0) flow_.sort_all();
  if (flow_.settled(mark_)) mark_ = 0;
  return mark_ == 0 && loans_ == 0;
}

inline bool Channel::take_next() {
  while (inbox_.empty()) {
    if (!flow_.receive(oldest_)) return false;
    const Header& header = oldest_.header;
    if (header.channel == key_ && header.kind <= Kind::loan && oldest_.flaw == Flaw::none) {
      spent_ -= header.credits;
      return has_oldest_ = true;
    }
    flow_.sort(oldest_);
  }
  oldest_ = std::move(inbox_.front());
  inbox_.pop_front();
  return has_oldest_ = true;
}

inline const std::byte* Channel::fetch(std::byte* spare) {
  const std::byte* data = flow_.link_->fetch(oldest_, spare);
  is_unreadable_ = data == nullptr;
  return data;
}

inline bool Channel::release() {
  const Header& header = oldest_.header;
  const bool was_loan = header.kind == Kind::loan;
  is_pinned_ = false;
  if ((was_loan || oldest_.region.data != nullptr) && (!flow_.release(oldest_) || is_unreadable_)) {
    oldest_.flaw = Flaw::withdrawn;
    return false;
  }
  has_oldest_ = false;
  owed_ += cost(header.length);
  traffic_->received += header.length;
  if (owed_ >= kWindow / 2 || was_loan) flow_.send({key_, was_loan, 0, 0, pay(), Kind::credit});
  return true;
}

}  // namespace ringlet
