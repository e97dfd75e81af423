// The little of TCP that the rendezvous needs. No socket blocks.
#pragma once

#include <poll.h>

#include <span>

#include "base/descriptor.hpp"
#include "base/settings.hpp"

namespace ringlet {

class Deadline {
 public:
  /// Zero is no limit.
  explicit Deadline(Duration time) : end_(time == Duration{} ? Time::max() : Clock::now() + time) {}

  bool passed() const { return Clock::now() >= end_; }
  /// This deadline, or `time` from now if that is sooner.
  Deadline within(Duration time) const;
  /// False if the deadline passes before any event.
  bool wait(std::span<pollfd> sockets) const;
  bool wait(const Descriptor& socket, short events) const;

 private:
  using Clock = std::chrono::steady_clock;
  using Time = Clock::time_point;
  Time end_;
};

struct Address {
  /// "10.0.0.1:29500", "[fd00::1]:29500" or "node0:29500".
  static Address parse(std::string_view text);
  std::string host;
  int port = 0;
};

struct Opened {
  Descriptor socket;
  std::string problem = {};  ///< Why there is no socket.
};

Opened listen_on(const Address& address);
/// Tries each address of the host once.
Opened connect_to(const Address& address, const Deadline& deadline);
/// None, with errno set, if that fails.
Descriptor accept_from(const Descriptor& listener);

/// False if the connection breaks or the deadline passes.
bool send_all(const Descriptor& socket, std::string_view bytes, const Deadline& deadline);
/// Sends what there is room for, and removes it from `bytes`. False if the connection has broken.
bool send_some(const Descriptor& socket, std::string_view& bytes);
/// Whether the other host has yet to acknowledge some of what was sent.
bool has_undelivered(const Descriptor& socket);
/// Appends what has arrived, until `inbox` has `bytes`. False if the connection has ended.
bool receive_some(const Descriptor& socket, std::string& inbox, std::size_t bytes);

}  // namespace ringlet
