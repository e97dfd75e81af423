// The rendezvous's connections. They carry packets, and also heartbeats, which distinguish a rank
// that is waiting or busy from one that is stopped or cut off.
#pragma once

#include <thread>

#include "transport/connect/bootstrap/deadline.hpp"
#include "transport/links/stream/path.hpp"

namespace ringlet {

inline constexpr std::uint64_t kRendezvousMagic = static_cast<std::uint64_t>(Purpose::rendezvous);

struct Packet {
  enum Kind : std::uint64_t {
    data,
    failure,      ///< From rank 0, with the message.
    out_of_time,  ///< To rank 0, which knows who is missing.
    heartbeat,    ///< With the sender's interval. Ranks with unequal settings use the shortest.
    ended,        ///< Never sent: the connection closed, or carried something that is not a packet.
    unanswered,   ///< Never sent: it closed before its first byte.
    rejected,     ///< Never sent: the other end does not have our key.
    silent,       ///< Never sent: nothing has arrived for the peer timeout.
  };
  /// What goes on the wire.
  std::string bytes() const;

  Kind kind = ended;
  std::string body = {};
};

/// For one thread. Between `hand_over` and `take_back`, that thread must leave it alone.
class Connections {
 public:
  Connections(int ranks, std::size_t longest_body, const Settings& settings);
  ~Connections() { take_back(); }

  /// The `greeting` goes out first.
  void add(int rank, std::unique_ptr<Connection> connection, std::string greeting = {});
  bool has(int rank) const { return bool(all_[rank].connection); }

  /// Queues a packet on every connection. A broken one shows when it is read.
  void send(const Packet& packet);
  /// The rank's next packet, if it has arrived. After a loss, each call returns that loss again.
  std::optional<Packet> take(int rank);
  /// Sends and receives what it can. It returns by the deadline, or when one of `others` is ready.
  void advance(const Deadline& deadline, std::vector<pollfd> others = {});
  /// Closes each connection once its rank has received all that was sent, or is lost.
  void close(const Deadline& deadline) noexcept;

  /// Lets a background thread send heartbeats until `take_back`, so that a rank that is busy with
  /// local work is not taken for silent.
  void hand_over();
  void take_back();

 private:
  using Time = std::chrono::time_point<std::chrono::steady_clock, Duration>;
  static Time now() { return std::chrono::floor<Duration>(Time::clock::now()); }

  struct Line {
    void write();
    std::optional<Packet> read(std::size_t longest_body);
    bool is_lost() const { return packet && packet->kind >= Packet::ended; }

    std::unique_ptr<Connection> connection;
    std::vector<std::shared_ptr<const std::string>> outbox = {};
    std::size_t written = 0;  // Of the first in the outbox.
    std::string inbox = {};
    std::optional<Packet> packet = {};  // Until it is taken, nothing more is read.
    bool has_heard = false;
    Duration silence = {};
  };

  void beat(std::span<Line> lines) const;
  void receive(Line& line);

  std::vector<Line> all_;  // By rank.
  std::size_t longest_body_;
  Duration peer_timeout_;
  Duration interval_;  // Between heartbeats.
  Time last_advance_ = now();
  Time last_beat_ = now();
  bool closing_ = false;
  Descriptor stop_;  // An eventfd, for the thread.
  std::thread thread_;
};

}  // namespace ringlet
