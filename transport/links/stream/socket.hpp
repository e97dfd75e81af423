// TCP sockets that never block, and waiting for them.
#pragma once

#include <chrono>
#include <mutex>

#include "base/descriptor.hpp"
#include "transport/links/stream/address.hpp"

namespace ringlet {

using Instant = std::chrono::steady_clock::time_point;

/// Owns a socket. On failure, the functions that make one return an empty Socket and set errno.
class Socket {
 public:
  static Socket open(const SocketAddress& like);
  static Socket listen(const SocketAddress& address);
  /// Unix sockets in the abstract namespace, so a name disappears with its socket.
  static Socket listen_locally(std::string_view name);
  static Socket call_locally(std::string_view name);
  Socket accept() const;
  /// All addresses of this host, of both families if it has them.
  static SocketAddress any_address(int port);
  /// Whether no socket has the port, not even one that was closed in the last minute.
  static bool is_unused(int port);

  Socket() = default;
  Socket(Socket&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Socket& operator=(Socket&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Socket();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

  template <class Value>
  void set(int level, int name, Value value) const {
    setsockopt(fd_, level, name, &value, sizeof value);
  }
  SocketAddress own_address() const;
  /// None until it is connected.
  std::optional<SocketAddress> peer_address() const;
  /// Whether it is a local socket whose other end is neither this user's nor root's.
  bool is_other_users() const;

  /// Hold this lock across a fork, and have the child call `disown_all`. If the child kept our
  /// sockets, they would not close when we die.
  static std::mutex& fork_lock();
  static void disown_all();

 private:
  template <class Open>
  static Socket adopt(Open open);
  static Socket open_locally(std::string_view name, int (*use)(int, const sockaddr*, socklen_t));

  int fd_ = -1;
};

inline bool is_short_of_descriptors(int error) { return error == EMFILE || error == ENFILE; }

/// An epoll set. Any thread may call.
class EventSet {
 public:
  /// Throws if there is no descriptor for it.
  EventSet();

  /// Readable while there is an event.
  int fd() const { return epoll_.get(); }
  /// `mask` is epoll's. `take` gives the tag, which is the descriptor unless it is given.
  void watch(int fd, std::uint32_t mask, std::optional<int> tag = {}) const;
  void ignore(int fd) const;
  /// Returns the tags that have events. It waits up to `time` for the first.
  std::vector<int> take(std::chrono::milliseconds time = {}) const;

 private:
  Descriptor epoll_;
};

}  // namespace ringlet
