// Takes calls, and passes on those that have shown the key and sent a greeting. Until then a caller
// is a stranger, and strangers are bounded in number, bytes and time.
#pragma once

#include <list>

#include "transport/links/stream/connection.hpp"

namespace ringlet {

/// Every connection begins with so many bytes from the caller.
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
  /// Call it at least once a second. It makes room for so many more strangers as are `expected`.
  std::vector<Caller> take(std::size_t expected, Instant now = Instant::clock::now());
  /// Whether a call waits for which the process has no descriptor.
  bool is_short() const { return is_short_; }

  std::shared_ptr<const SharedKey> key;

 private:
  struct Stranger : Caller {
    Instant since;
  };

  void accept(const Socket& listening, std::size_t most, std::vector<Caller>& callers);
  /// True if it is a stranger no more.
  bool hear(Stranger& stranger, std::vector<Caller>& callers);

  EventSet events_;
  std::vector<Socket> sockets_;
  std::list<Stranger> strangers_;  // Oldest first.
  bool is_short_ = false;
};

}  // namespace ringlet
