// Accepts connections, and passes on those that have shown the key and sent a greeting. Until then
// a caller is a stranger. Strangers are limited in number, bytes and time, and the oldest makes
// room for a new one. With a key, a stranger's bytes reach only OpenSSL, never our parsers.
#pragma once

#include <list>

#include "transport/links/stream/connection.hpp"

namespace ringlet {

/// The size of the greeting with which the caller begins every connection.
inline constexpr std::size_t kGreetingBytes = 24;

struct Caller {
  std::unique_ptr<Connection> connection;
  std::string greeting = {};
};

/// For one thread at a time.
class Listener {
 public:
  static constexpr std::size_t kMostStrangers = 256;
  static constexpr std::chrono::seconds kTimeToGreet{10};

  void add(Socket listening);
  /// Readable when `take` has work to do.
  int fd() const { return events_.fd(); }
  /// Call it at least once a second. `expected` callers may wait on top of kMostStrangers.
  std::vector<Caller> take(std::size_t expected, Instant now = Instant::clock::now());
  /// Whether a connection cannot be accepted because the process is out of descriptors.
  bool is_short() const { return is_short_; }

  std::shared_ptr<const SharedKey> key;

 private:
  struct Stranger : Caller {
    Instant since;
  };

  void accept(const Socket& listening, std::size_t most, std::vector<Caller>& callers);
  /// Reads from the stranger. True once it has greeted, or its connection is over.
  bool hear(Stranger& stranger, std::vector<Caller>& callers);

  EventSet events_;
  std::vector<Socket> sockets_;
  std::list<Stranger> strangers_;  // Oldest first.
  bool is_short_ = false;
};

}  // namespace ringlet
