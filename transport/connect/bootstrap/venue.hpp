// The rendezvous address: how rank 0 listens there, and how the other ranks call it.
#pragma once

#include "transport/connect/bootstrap/deadline.hpp"
#include "transport/links/stream/switchboard.hpp"

namespace ringlet {

/// The host and port of RINGLET_RENDEZVOUS. Throws if the setting is malformed.
HostAndPort venue_of(const Settings& settings);

/// Debian maps a host's own name to 127.0.1.1, while other hosts know it by its real address.
bool hides_real_address(const HostAndPort& name, const SocketAddress& address);

struct Reached {
  std::unique_ptr<Connection> connection;  ///< TLS's handshake may still be to come.
  std::string problem = {};                ///< Why there is none.
};
/// Tries the host's addresses side by side, once.
Reached reach(const Settings& settings, const Deadline& deadline);

/// Rank 0's listener. If the process's switchboard already has the port, from an earlier init, the
/// calls come through the switchboard.
class Venue {
 public:
  explicit Venue(Switchboard* switchboard) : switchboard_(switchboard) {}
  Venue(const Venue&) = delete;
  Venue& operator=(const Venue&) = delete;
  ~Venue() { close(); }

  struct Failure {
    std::string problem;
    bool may_pass;  ///< The name is not known yet.
  };
  std::optional<Failure> open(const Settings& settings);
  void close();
  bool is_open() const { return listener_ || is_borrowed_; }

  /// The descriptors to poll, and the longest time between two calls of `take`.
  std::vector<pollfd> events() const;
  Duration longest_wait() const { return Duration(is_borrowed_ ? 5 : 1000); }
  /// See Listener::take and Listener::is_short.
  std::vector<Caller> take(std::size_t expected);
  bool is_short() const { return listener_ && listener_->is_short(); }

 private:
  Switchboard* switchboard_;
  std::optional<Listener> listener_;
  bool is_borrowed_ = false;
};

}  // namespace ringlet
