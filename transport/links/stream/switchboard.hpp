// Makes and takes all of a process's own TCP connections, on one port, and hands them to the
// control path and the data path. The control thread does that work, and this is where it sleeps.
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
  /// Lets a doctor call from this host, if a socket is to be had. `key` counts unless there is one.
  void listen_for_doctors(std::shared_ptr<const SharedKey> key);
  /// One that it listens on and that is not loopback, or empty.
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
  /// Listens on those addresses that it can, and returns them. The process's port is the first of
  /// `ports` that is free on all; zero is any. Returns none if no port is.
  std::vector<SocketAddress> listen(const std::vector<SocketAddress>& addresses,
                                    std::vector<int> ports);
  /// Listens there too, whatever its port is. False, with errno set, if it cannot.
  bool listen_also(const SocketAddress& address);
  /// Zero until it listens.
  int port() const { return port_; }

  /// Made on first use, and kept while it is shared. Only a process that has one may connect.
  std::shared_ptr<Path> path(ProcessId peer);
  /// Says who can call whom. The one that cannot be called keeps spare connections ready.
  void set_directions(Path& path, bool can_be_called, bool can_call_us);
  /// Begins a connection. Dropping the result gives it up. This throws if the process is short of
  /// descriptors.
  std::shared_ptr<Dialling> dial(Path& path, Purpose purpose, Duration patience = {});

  /// While this is set, ranks that call for a rendezvous on our port wait in the list.
  bool hosts_rendezvous = false;
  std::vector<Caller> rendezvous;
  /// While this is set, so do those that call at a team's door, and it rings at every event.
  Doorbell* door = nullptr;
  std::vector<std::unique_ptr<Connection>> at_door;

  // For the connections that it watches, which end with a reset unless the process dies.
  std::unique_ptr<Connection> connect(const SocketAddress& address);
  /// Whoever takes over a connection calls this, since the last owner may have taken the only event
  /// of its end.
  void watch(Connection& connection);
  /// Whether anything has happened since the last time.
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
