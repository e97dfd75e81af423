// One TCP connection, with TLS if there is a key. It never blocks.
#pragma once

#include <span>

#include "transport/links/stream/shared_key.hpp"
#include "transport/links/stream/socket.hpp"

namespace ringlet {

/// For one thread at a time.
class Connection {
 public:
  enum class State : std::uint8_t {
    connecting,
    securing,  ///< In TLS's handshake.
    open,
    refused,   ///< Nobody listens there.
    rejected,  ///< The two ends do not have the same key, or just one has a key.
    broken,
    ended,  ///< By the other end, in good order.
  };

  /// Calls an address. It throws if the process is short of descriptors.
  Connection(const SocketAddress& address, std::shared_ptr<const SharedKey> key);
  Connection(Socket connected, std::shared_ptr<const SharedKey> key, bool is_caller = false);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  /// Goes on with connecting, with TLS's handshake, and with what is unsent.
  State advance();
  State state() const { return state_; }
  bool is_over() const { return state_ > State::open; }
  /// Why it is over.
  std::string problem() const;
  int error() const { return error_; }

  /// It must be open. What the kernel does not take now is copied. If the connection has broken,
  /// `read` tells that, after the last bytes that had arrived.
  void write(std::string_view bytes, std::string_view more = {});
  /// Whether all that was written is with the kernel.
  bool is_flushed() const { return unsent_.empty(); }
  /// Whether the other host has all that was written.
  bool is_delivered() const;
  /// Returns how many bytes had arrived.
  std::size_t read(std::span<std::byte> room);
  /// Appends what has arrived, until `inbox` has the size `bytes`. True if it has that size.
  bool fill(std::string& inbox, std::size_t bytes);
  /// Whether TLS holds decrypted bytes, for which the socket gives no event.
  bool has_read_ahead() const;
  /// For a reader that always reads until nothing is left. It saves system calls.
  void read_in_bulk();

  const Socket& socket() const { return socket_; }
  /// What to poll the socket for.
  short events() const;
  /// The shortest round trip that the kernel has measured.
  std::chrono::microseconds round_trip() const;
  /// Chooses how the kernel ends the connection if this process dies: with FIN, which is the
  /// default, or with a reset.
  void vouch(bool ends_in_order) const;

  bool resets_when_destroyed = false;

 private:
  void start_tls(bool is_caller);
  void secure();
  void flush();
  void reject();
  void note_tls_result(int result);
  void note_end(int error);

  Socket socket_;
  State state_;
  int error_ = 0;  // An errno, from writing too.
  std::string unsent_;
  std::size_t sent_ = 0;  // Of unsent_.
  bool has_read_ = false;
  std::uint64_t writes_ = 0;
  std::shared_ptr<const SharedKey> key_;
  std::unique_ptr<SSL, void (*)(SSL*)> tls_{nullptr, nullptr};
};

}  // namespace ringlet
