// Makes and accepts all of Ringlet's own TCP connections, on one port, and hands them to the
// control path and the data path. The control thread does this work, and sleeps in `wait`.
//
// A caller connects, runs TLS's handshake if there is a key, and sends a Greeting. A process that
// cannot be called, as behind NAT, keeps two spare connections open to each peer that cannot call
// it.
#pragma once

#include <atomic>
#include <condition_variable>
#include <set>

#include "shm/doorbell.hpp"
#include "transport/links/stream/dialling.hpp"

namespace ringlet {

class Switchboard {
 public:
  /// How long a process that cannot be called takes to replace a spare connection that is lost.
  static constexpr Duration kTimeToCallBack{2000};

  Switchboard(ProcessId id, Doorbell& bell) : id_(id), bell_(bell) {}

  /// For the control thread. Returns when a connection has news, or the time is up.
  void wait(Duration time);
  /// Has `wait` ring the bell once, when this descriptor is readable.
  void ring_on(int fd) const;
  /// Whether `take_data` has something.
  bool has_data() const { return has_data_.load(std::memory_order_relaxed); }
  /// A control connection that another process has begun, or null. It throws if the process is
  /// short of descriptors.
  std::unique_ptr<Connection> take_control();
  std::vector<std::pair<ProcessId, std::unique_ptr<Connection>>> take_data();
  std::unique_ptr<Connection> take_doctor();
  /// Lets a doctor call from this host, if a socket can be opened. `key` is used only if the
  /// process has no key yet.
  void listen_for_doctors(std::shared_ptr<const SharedKey> key);
  /// An address that the process listens on, other than loopback. Empty if there is none.
  std::string outer_address();
  /// The addresses of the other hosts, each with a process there.
  std::map<SocketAddress, ProcessId> other_hosts();
  /// At exit. The sockets stay open, for the kernel to end.
  void close();

  /// All that follows needs the lock. Nobody holds it while waiting.
  [[nodiscard]] std::unique_lock<std::mutex> lock() { return std::unique_lock(mutex_); }

  /// Throws if the process talks to others under another key.
  void use_key(std::shared_ptr<const SharedKey> key);
  const SharedKey* key() const { return listener_ ? listener_->key.get() : nullptr; }
  /// Listens on as many of the addresses as it can, and returns those. The process's port is the
  /// first of `ports` that is free on all of them; zero means any. Returns none if no port is free.
  std::vector<SocketAddress> listen(const std::vector<SocketAddress>& addresses,
                                    std::vector<int> ports);
  /// Listens there too, whatever its port is. False, with errno set, if it cannot.
  bool listen_also(const SocketAddress& address);
  /// Zero until it listens.
  int port() const { return port_; }

  /// The path is made on first use, and kept while someone holds it. Only a peer that has a path
  /// may connect to us.
  std::shared_ptr<Path> path(ProcessId peer);
  /// Says who can call whom. The one that cannot be called keeps spare connections ready.
  void set_directions(Path& path, bool can_be_called, bool can_call_us);
  /// Begins a connection. Dropping the result gives it up. This throws if the process is short of
  /// descriptors.
  std::shared_ptr<Dialling> dial(Path& path, Purpose purpose, Duration patience = {});

  /// While this is set, ranks that call for a rendezvous on our port wait in the list.
  bool hosts_rendezvous = false;
  std::vector<Caller> rendezvous;
  /// While this is set, callers at a team's door wait in `at_door`, and it rings at every event.
  Doorbell* door = nullptr;
  std::vector<std::unique_ptr<Connection>> at_door;

  // These are for watched connections, which end with a reset unless the process dies.
  std::unique_ptr<Connection> connect(const SocketAddress& address);
  /// Whoever takes over a connection must call this. Events are edge-triggered, so the previous
  /// owner may have consumed the one that reported its end.
  void watch(Connection& connection);
  /// Whether the connection has had an event since the last call.
  bool take_event(const Connection& connection) {
    return ready_.erase(connection.socket().get()) > 0;
  }
  void stop_watching(const Connection& connection) const {
    events_.ignore(connection.socket().get());
  }

  std::condition_variable probe_ended;
  bool may_be_proxied = false;  ///< The process has offered an address that is not its own.

 private:
  void advance();
  void answer(Caller caller, Instant now);
  void tend_spares(Path& path, Instant now);
  void tend(Path::OwnSpare& spare, Path& path, Instant now);

  const ProcessId id_;
  Doorbell& bell_;
  EventSet events_;
  std::atomic<bool> has_data_ = false;  // Written under the lock. It publishes nothing.

  std::mutex mutex_;
  bool is_closed_ = false;
  std::set<int> ready_;     // Sockets that have had an event.
  std::vector<int> spent_;  // Descriptors that have rung the bell.
  std::optional<Listener> listener_;
  std::set<SocketAddress> addresses_;
  int port_ = 0;
  std::map<ProcessId, std::shared_ptr<Path>> paths_;
  std::set<ProcessId> with_spares_;
  Instant next_sweep_;
  std::list<std::weak_ptr<Dialling>> diallings_;  // Control's come first.
  std::deque<std::unique_ptr<Connection>> control_;
  std::vector<std::unique_ptr<Connection>> doctors_;
  bool takes_doctors_ = false;
  std::vector<std::pair<ProcessId, std::unique_ptr<Connection>>> data_;
};

}  // namespace ringlet
