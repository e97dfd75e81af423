// Another process, and the channels that share the link to it.
#pragma once

#include <algorithm>
#include <chrono>
#include <deque>
#include <functional>
#include <list>
#include <optional>
#include <string>
#include <unordered_map>

#include "transport/flow/peer_status.hpp"
#include "transport/flow/traffic.hpp"
#include "transport/link.hpp"

namespace ringlet {

class Flow;

/// A channel takes this many messages, of any size, before its reader has to make room.
inline constexpr int kChannelDepth = 2;

/// Messages in order, both ways, with credits of their own, so that no channel blocks another.
/// A caller that knows the type of the link, L, saves the virtual calls.
class Channel {
 public:
  Channel(Flow& peer, std::uint64_t key) : peer_(peer), key_(key) {}
  Flow& peer() const { return peer_; }

  /// Ask this before peeking at any channel, since it may move messages that have arrived.
  bool has_credit();
  /// As Link::reserve and Link::commit. The channel must have credit.
  template <class L = Link>
  std::byte* reserve(std::size_t bytes);
  template <class L = Link>
  void commit(std::uint64_t label, std::size_t length, int terms = 0);
  /// As Link::lend. The memory must stay as it is until the channel has settled.
  void lend(std::uint64_t label, const std::byte* data, std::size_t length, int terms);
  /// As Link::settled, and no loan is out.
  bool settled(std::uint64_t mark);

  /// The oldest message. It stays in place until the next use of this peer's channels.
  template <class L = Link>
  Arrival peek();
  /// Drops the message just peeked at.
  template <class L = Link>
  void release(Arrival arrival);
  /// As Link's, for what was just peeked at; the second also asks whether we have been evicted. If
  /// either fails, the communicator is about to, and nothing more is seen to arrive.
  const std::byte* borrow(Arrival loan, std::byte* spare);
  bool still_stands(Arrival arrival);

 private:
  friend class Flow;

  // A message costs 1 to 16 credits, by its size. The reader returns them with its own messages,
  // or at the latest by the half window, so the other half is always there to be filled.
  static constexpr int kLargestCost = 16;
  static constexpr int kWindow = 2 * kChannelDepth * kLargestCost;
  static int cost(std::size_t length) {
    return static_cast<int>(std::min<std::size_t>(1 + length / 8192, kLargestCost));
  }

  Header next_header(std::uint64_t label, std::size_t length, int terms, Kind kind);

  Flow& peer_;
  std::uint64_t key_;
  Traffic* traffic_ = nullptr;  // Set whenever the peer hands the channel out.
  int spent_ = 0;
  int owed_ = 0;
  std::uint64_t loans_ = 0;
  bool stalled_ = false;
  std::list<Message> inbox_;  // Messages that stood in the way of another channel's.
};

/// A tagged message or a notice. These belong to no channel, and are handled as they come.
struct Post {
  Flow* from;
  Header header;
  std::string bytes;
};

/// What all peers of a process share.
struct PostOffice {
  BufferPool buffers;
  std::deque<Post> posts;
  Meters meters;
  /// Whether messages for this communicator are to be dropped.
  std::function<bool(std::uint64_t id)> has_ended;
  /// Counts the peers that this process has given up, and those that have given it up.
  std::uint64_t expulsions = 0;
};

class Flow {
 public:
  Flow(std::string host_name, std::unique_ptr<Link> link, bool is_neighbour, PostOffice& office)
      : host_name(std::move(host_name)),
        is_neighbour(is_neighbour),
        link_(std::move(link)),
        office_(office) {}

  template <class L = Link>
  L& link() const {
    return static_cast<L&>(*link_);
  }
  /// Made on first use. Its messages may have come before.
  Channel& channel(std::uint64_t key);
  /// Drops a communicator's channels, and their messages.
  void close_channels(std::uint64_t id);

  /// Sends a control message of any length, after all that was sent before. It never fails.
  void notify(std::uint64_t id, std::string_view notice);
  /// False if there is no room now. It keeps its place among notices.
  bool send_tagged(std::uint64_t id, std::uint64_t tag, const std::byte* data, std::size_t bytes);
  bool has_backlog() const { return !backlog_.empty(); }

  /// Sorts all arrivals, sends the backlog, and frees the peer's memory if it asks. True if
  /// anything moved.
  bool serve();

  // Signs of life. They are shared by all communicators, and times are the control thread's.
  using Time = std::chrono::milliseconds;

  /// Call it every tick, and serve after it. So when the peer is found gone, all that it sent has
  /// been taken in.
  void check_link();
  /// Call it every tick, after serving.
  void note_time(Time now);
  /// A neighbour's check is a system call, which the next check_link makes only after this.
  void check_soon() { check_due_ = true; }
  /// As check_soon, and pings a peer that has been neither heard nor pinged for a heartbeat.
  void watch(Time now, Time heartbeat);
  void ping() { send_short({.label = ++pings_, .kind = Kind::ping}, {}); }
  bool was_pinged() const { return pings_ > 0; }
  /// Whether it has taken in all that was sent before the latest ping.
  bool has_answered() const { return pings_answered_ == pings_; }
  /// Gives the peer up for good. It is told, and loses the memory that it holds of ours.
  void expel(PeerStatus status);

  Time last_heard() const { return last_heard_; }
  /// When it was first seen to have given this process up.
  std::optional<Time> expelled_us_at() const { return expelled_us_at_; }
  PeerStatus expelled_as() const { return expelled_as_; }
  PeerStatus status() const;
  /// Why the peer is out of reach, as of the last check. Empty if it is not.
  std::string_view fault() const;
  /// A remote process says no goodbye to one that it has never talked to.
  bool may_have_left() const {
    return said_goodbye || (!is_neighbour && heard == 0 && !fault_.empty());
  }

  const std::string host_name;
  const bool is_neighbour;  ///< Reached through shared memory.
  std::uint64_t heard = 0;  ///< Counts its messages, as a sign of life.
  bool in_touch = false;    ///< A message has gone one way or the other.
  bool said_goodbye = false;

 private:
  friend class Channel;

  /// Sorts arrivals until one is for `wanted`, and leaves that one in the link.
  template <class L = Link>
  Arrival sort_until(const Channel* wanted);
  void sort(Arrival arrival);
  void send_short(Header header, std::string_view bytes);
  bool try_send_short(Header header, std::string_view bytes);
  bool try_send(Header header, const void* data);
  bool send_backlog();
  bool copy_out();
  void send_answers();
  void note_expulsion();

  std::unique_ptr<Link> link_;
  PostOffice& office_;
  std::unordered_map<std::uint64_t, Channel> channels_;
  std::list<std::pair<Header, std::string>> backlog_;  // Short messages that found the link full.
  std::string notice_;                                 // The parts so far.

  std::string fault_;
  bool died_ = false;
  bool check_due_ = false;
  std::uint64_t pings_ = 0;
  std::uint64_t pings_answered_ = 0;
  std::uint64_t ping_to_answer_ = 0;
  Time last_heard_{};
  Time last_pinged_{};
  std::uint64_t heard_by_then_ = 0;
  PeerStatus expelled_as_ = PeerStatus::present;
  bool knows_its_expulsion_ = false;
  bool expelled_us_ = false;
  std::optional<Time> expelled_us_at_;
};

template <class L>
inline Arrival Flow::sort_until(const Channel* wanted) {
  while (const Arrival arrival = link<L>().front()) {
    const Header& header = *arrival.header;
    if (wanted != nullptr && header.channel == wanted->key_ && header.kind <= Kind::loan) {
      return arrival;
    }
    sort(arrival);
  }
  return {};
}

inline bool Channel::has_credit() {
  if (spent_ >= kWindow) peer_.sort_until(nullptr);
  return spent_ < kWindow;
}

template <class L>
inline std::byte* Channel::reserve(std::size_t bytes) {
  return peer_.link<L>().reserve(bytes);
}

inline Header Channel::next_header(std::uint64_t label, std::size_t length, int terms, Kind kind) {
  spent_ += cost(length);
  traffic_->sent += length;
  return {key_,
          label,
          static_cast<std::uint32_t>(length),
          static_cast<std::uint16_t>(terms),
          static_cast<std::uint8_t>(std::exchange(owed_, 0)),
          kind};
}

template <class L>
inline void Channel::commit(std::uint64_t label, std::size_t length, int terms) {
  peer_.link<L>().commit(next_header(label, length, terms, Kind::data));
}

inline void Channel::lend(std::uint64_t label, const std::byte* data, std::size_t length,
                          int terms) {
  peer_.link_->lend(next_header(label, length, terms, Kind::loan), data);
  ++loans_;
}

inline bool Channel::settled(std::uint64_t mark) {
  if (loans_ > 0) peer_.sort_until(nullptr);
  return loans_ == 0 && peer_.link_->settled(mark);
}

inline const std::byte* Channel::borrow(Arrival loan, std::byte* spare) {
  const std::byte* data = peer_.link_->borrow(loan, spare);
  stalled_ = data == nullptr;
  return data;
}

inline bool Channel::still_stands(Arrival arrival) {
  const Link& link = *peer_.link_;
  stalled_ = arrival.header->kind == Kind::loan
                 ? !link.still_stands(arrival)
                 : arrival.header->length > kInlineBytes && link.is_evicted();
  return !stalled_;
}

template <class L>
inline Arrival Channel::peek() {
  if (stalled_) return {};
  if (inbox_.empty()) return peer_.sort_until<L>(this);
  return {&inbox_.front().header, inbox_.front().data};
}

template <class L>
inline void Channel::release(Arrival arrival) {
  const bool was_loan = arrival.header->kind == Kind::loan;
  owed_ += cost(arrival.header->length);
  traffic_->received += arrival.header->length;
  if (inbox_.empty()) {
    spent_ -= arrival.header->credits;
    ++peer_.heard;
    peer_.link<L>().pop();
  } else {
    peer_.link_->give_back(inbox_.front());
    inbox_.pop_front();
  }
  if (owed_ >= kWindow / 2 || was_loan) {
    const auto credits = static_cast<std::uint8_t>(std::exchange(owed_, 0));
    peer_.send_short(
        {.channel = key_, .label = was_loan ? 1U : 0U, .credits = credits, .kind = Kind::credit},
        {});
  }
}

}  // namespace ringlet
