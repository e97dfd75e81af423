// Control streams between hosts, and the one place where the control thread sleeps.
//
// Only the side that dialled writes. So when its process ends, nothing lies unread in its socket,
// and the kernel sends the rest and then FIN. In every other case we close with a reset.
#pragma once

#include <netinet/in.h>

#include <map>
#include <mutex>

#include "base/descriptor.hpp"
#include "transport/links.hpp"

namespace ringlet {

/// The port lies at the same place in both.
union SocketAddress {
  sockaddr_in6 v6;
  sockaddr_in v4;
};

/// Any thread may call.
class TcpStreams {
 public:
  explicit TcpStreams(Doorbell& bell);

  /// Listens on each of these addresses that it can, and returns those with their ports.
  std::vector<SocketAddress> listen(std::span<const SocketAddress> addresses);
  Dial dial_to(std::vector<SocketAddress> addresses);
  /// The kernel's measure, from connections made for it. Zero if none comes about soon.
  std::chrono::microseconds round_trip_to(const std::vector<SocketAddress>& addresses);
  /// As Links's.
  std::unique_ptr<Stream> accept();
  void wait(Duration time);
  /// Has `wait` ring the bell once, when this descriptor is readable.
  void ring_on(int fd);
  /// Call it before such a descriptor is closed.
  void stop_ringing();

  /// Hold it across a fork, and have the child call `disown`. While the child held our
  /// sockets, they would not close when we die.
  std::mutex& fork_lock() { return mutex_; }
  void disown() const;

 private:
  class Socket;

  /// `open` returns a new descriptor. Null if there is none, for another reason than the limit.
  std::unique_ptr<Socket> adopt(const std::function<int()>& open);
  bool take_event(int fd);
  std::chrono::microseconds time_to_connect(const std::vector<SocketAddress>& addresses);

  Doorbell& bell_;
  Descriptor events_;

  std::mutex mutex_;
  std::vector<int> spent_;  // Descriptors that have rung the bell.
  bool rings_ = true;
  std::map<int, bool> has_event_;  // For each of our sockets.
  std::vector<std::shared_ptr<Socket>> listeners_;
};

}  // namespace ringlet
