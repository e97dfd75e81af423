// Reliable, ordered delivery to and from one other process. The data lock guards it.
//
// Between hosts, a message is kept until it is acknowledged. If the connection breaks or stalls, it
// is made again once the process answers a ping, and the message is sent again. A long message may
// lie in the caller's memory all that time, and may arrive in the caller's memory too. A message
// that arrives when the pool is full is dropped, which fails only its communicator.
//
// The control thread, not the flow, decides whether the process is alive.
#pragma once

#include <deque>
#include <list>
#include <map>
#include <optional>
#include <span>

#include "transport/flow/throughput.hpp"
#include "transport/flow/traffic.hpp"
#include "transport/links/shm_link.hpp"

namespace ringlet {

class Channel;
class Flow;

/// What the control thread has found out about another process.
struct PeerNews {
  bool operator==(const PeerNews&) const = default;
  bool is_expelled = false;
  bool has_expelled_us = false;
  bool said_goodbye = false;
  bool may_have_left = false;  ///< It refuses connections, and never had one to say goodbye on.
  bool has_ended = false;
  Microseconds round_trip{};  ///< Zero within a host, and without a control stream.
};

/// An arrival that goes to no channel: a tagged message, a notice, or the report of a flawed
/// message. Posts are handled in the order of arrival.
struct Post {
  ProcessId from;
  Header header;
  Flaw flaw;
  std::string bytes;
};

/// What all flows of a process share.
struct PostOffice {
  BufferPool buffers;
  std::deque<Post> posts;
  Meters meters;
  /// The neighbours, and the others once a message has gone either way.
  std::vector<Flow*> active;
  /// Whether messages for this communicator are to be dropped.
  std::function<bool(std::uint64_t id)> has_ended;
  /// See Links::progress. This also wakes the threads whose messages it may have fetched.
  std::function<bool(bool thorough)> progress;
  /// Pings a process on the control path, and returns how many pings it has answered so far.
  std::function<std::uint64_t(ProcessId)> probe;
};

class Flow : public std::enable_shared_from_this<Flow> {
 public:
  Flow(ProcessId id, std::string host_name, bool is_neighbour, std::unique_ptr<Link> link,
       PostOffice& office);
  ~Flow();

  /// Makes the channel on first use. It may already hold messages that arrived earlier.
  Channel& channel(std::uint64_t key);
  /// Drops a communicator's channels and their messages, and lets go of the caller's memory.
  void close_channels(std::uint64_t id);

  /// See Link::acquire and Link::can_lend.
  Region acquire(std::size_t bytes);
  bool can_lend(const std::byte* data, bool summed) const {
    return !is_cut_off() && (!is_neighbour || link_->can_lend(data, summed));
  }
  /// Sends or queues the message, and never refuses it. Returns a mark for `settled`, or zero if
  /// the message has left.
  std::uint64_t send(const Header& header, const Region& region = {}) {
    const bool left = shm_ != nullptr && unsent_.empty() && shm_->send(header, region, {});
    return left ? 0 : enqueue(header, region);
  }
  /// Sends up to kInlineBytes to a communicator.
  void notify(std::uint64_t id, std::string notice);
  /// Whether the messages up to a mark arrive with no more work by this process.
  bool settled(std::uint64_t mark);
  const Throughput& throughput() const { return throughput_; }
  /// The most memory that messages in flight may take under RINGLET_MEMORY.
  std::size_t spare_memory() const { return office_.buffers.cap() / 4; }
  bool has_backlog() const { return !unsent_.empty(); }
  /// Whether the other process has all that was sent, or will never need it.
  bool is_delivered() const;

  /// Sorts all arrivals into channels and posts, and sends the backlog. If a neighbour has run out
  /// of slots, copies its waiting messages out. True if anything moved.
  bool serve();
  /// For a thread that waits for this flow's next message without driving the run time.
  void poll_network() {
    if (!is_neighbour) office_.progress(false);
  }
  void acknowledge();
  /// Call it every tick, after serving, with its share of the process's connections.
  void tick(Duration now, int most_connections);
  void take_news(PeerNews news);

  const PeerNews& news() const { return news_; }
  /// Why no data has got through for `patience`, though the process answers pings. Empty if all is
  /// well.
  std::string fault(Duration patience) const;
  /// Call it now and then, while no communicator has this flow. True once it may be destroyed.
  bool has_expired(Duration now);
  void note_use() { unused_since_ = {}, answers_when_unused_ = {}; }

  const ProcessId id;
  const std::string host_name;
  const bool is_neighbour;  ///< Reached through shared memory.

 private:
  friend class Channel;

  bool is_cut_off() const { return !link_ || news_.is_expelled || news_.has_ended; }
  void activate();
  std::uint64_t enqueue(Header header, const Region& region);
  bool flush();
  bool receive(Message& message) {
    return shm_ != nullptr ? shm_->receive(message) : receive_in_order(message);
  }
  bool receive_in_order(Message& message);
  bool release(Message& message);
  bool sort_all();
  void sort(Message& message);
  void post(const Message& message, std::string_view bytes = {});
  bool copy_out(Message& message);
  Region on_arrival(const Header& header, Stamp stamp);
  void for_each_lent(const Share& lease, const std::function<void(Message&)>& visit);
  void end_leases(std::span<const Share> leases);
  void mend(Duration now);
  void reconnect();

  std::unique_ptr<Link> link_;
  ShmLink* shm_;  // `link_`, while it is a working ShmLink. This saves the virtual calls.
  PostOffice& office_;
  std::map<std::uint64_t, std::unique_ptr<Channel>> channels_;
  PeerNews news_;
  bool is_active_ = false;
  bool has_lost_a_message_ = false;
  std::optional<Duration> unused_since_;
  std::optional<std::uint64_t> answers_when_unused_;

  std::list<Message> unsent_;
  std::uint64_t queued_ = 0;

  // Between hosts only.
  std::list<Message> unacknowledged_;
  std::map<std::uint64_t, Message> early_;  // Messages that overtook another, by number.
  Throughput throughput_;
  std::uint64_t received_ = 0;
  bool owes_acknowledgement_ = false;
  bool got_duplicate_ = false;
  /// A time without any acknowledgement. It counts only while the process answers pings.
  struct Stall {
    Duration last_answer{};
    std::optional<std::uint64_t> answers = {};
    int ticks = 0;
    Duration length{};
    Duration length_at_retry{};
    std::string cause = {};
  };
  std::optional<Stall> stall_;
  Duration patience_;
};

}  // namespace ringlet
