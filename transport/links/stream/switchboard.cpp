#include "transport/links/stream/switchboard.hpp"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/epoll.h>

#include "base/wire.hpp"

namespace ringlet {

using namespace std::chrono_literals;

void Switchboard::use_key(std::shared_ptr<const SharedKey> key) {
  if (!listener_) events_.watch(listener_.emplace().fd(), EPOLLIN);
  const auto is_in_use = [](const auto& entry) { return entry.second.use_count() > 1; };
  if (!SharedKey::same(key.get(), this->key()) && std::ranges::any_of(paths_, is_in_use)) {
    fail(ErrorCode::startup,
         "RINGLET_KEY_FILE differs from that of an earlier init; a process has one key, or none");
  }
  listener_->key = std::move(key);
}

// The first address is bound first, so of two processes that want a port only one gets further.
std::vector<SocketAddress> Switchboard::listen(const std::vector<SocketAddress>& addresses,
                                               std::vector<int> ports) {
  const auto is_wildcard = [&](int port) { return addresses_.contains(Socket::any_address(port)); };
  if (port_ != 0) ports = {port_};
  for (int port : ports) {
    std::vector<Socket> sockets;
    std::vector<SocketAddress> bound;
    bool is_taken = false;
    for (const SocketAddress& address : addresses) {
      if (!addresses_.contains(address.at(port)) && !is_wildcard(port)) {
        Socket socket = Socket::listen(address.at(port));
        if (!socket && is_short_of_descriptors(errno))
          fail(ErrorCode::startup, "{}", kFewDescriptors);
        is_taken = !socket && port_ == 0 && (errno == EADDRINUSE || errno == EACCES);
        if (is_taken) break;
        if (!socket) continue;
        port = static_cast<int>(sockets.emplace_back(std::move(socket)).own_address().port);
      }
      bound.push_back(address.at(port));
    }
    if (is_taken || !listener_) continue;
    for (Socket& socket : sockets) listener_->add(std::move(socket));
    addresses_.insert(bound.begin(), bound.end());
    port_ = port;
    return bound;
  }
  return {};
}

bool Switchboard::listen_also(const SocketAddress& address) {
  if (addresses_.contains(address)) return true;
  Socket socket = Socket::listen(address);
  if (!socket || !listener_) return false;
  listener_->add(std::move(socket));
  addresses_.insert(address);
  return true;
}

std::shared_ptr<Path> Switchboard::path(ProcessId peer) {
  if (const auto found = paths_.find(peer); found != paths_.end()) return found->second;
  auto made = std::make_shared<Path>();
  made->id = peer;
  return paths_[peer] = std::move(made);
}

void Switchboard::set_directions(Path& path, bool can_be_called, bool can_call_us) {
  path.can_be_called = can_be_called;
  path.can_call_us = can_call_us;
  if (can_call_us) return;
  with_spares_.insert(path.id);
  tend_spares(path, Instant::clock::now());
}

std::shared_ptr<Dialling> Switchboard::dial(Path& path, Purpose purpose, Duration patience) {
  auto dialling = std::make_shared<Dialling>(
      path, Greeting{purpose, id_towards(id_, path.id), path.id}, patience);
  dialling->advance(*this, Instant::clock::now());
  diallings_.insert(purpose == Purpose::control ? diallings_.begin() : diallings_.end(), dialling);
  return dialling;
}

std::unique_ptr<Connection> Switchboard::connect(const SocketAddress& address) {
  auto connection = std::make_unique<Connection>(address, listener_ ? listener_->key : nullptr);
  watch(*connection);
  return connection;
}

void Switchboard::watch(Connection& connection) {
  connection.resets_when_destroyed = true;
  ready_.insert(connection.socket().get());
  events_.watch(connection.socket().get(), EPOLLIN | EPOLLOUT | EPOLLET);
}

std::unique_ptr<Connection> Switchboard::take_control() {
  const auto locked = lock();
  if (control_.empty() && listener_ && listener_->is_short())
    fail(ErrorCode::system, "{}", kFewDescriptors);
  if (control_.empty()) return nullptr;
  auto connection = std::move(control_.front());
  control_.pop_front();
  return connection;
}

std::vector<std::pair<ProcessId, std::unique_ptr<Connection>>> Switchboard::take_data() {
  const auto locked = lock();
  has_data_ = false;
  return std::exchange(data_, {});
}

std::unique_ptr<Connection> Switchboard::take_doctor() {
  const auto locked = lock();
  if (doctors_.empty()) return nullptr;
  auto connection = std::move(doctors_.back());
  doctors_.pop_back();
  return connection;
}

void Switchboard::listen_for_doctors(std::shared_ptr<const SharedKey> key) try {
  const auto locked = lock();
  if (!listener_ || (port_ == 0 && key && this->key() == nullptr)) use_key(std::move(key));
  if (!listener_ || std::exchange(takes_doctors_, true)) return;
  if (Socket socket = Socket::listen_locally(fmt::format("{}{:016x}", kDoctorSocket, id_)))
    listener_->add(std::move(socket));
} catch (const Error&) {  // The job can do without.
}

std::string Switchboard::outer_address() {
  const auto locked = lock();
  const auto found = std::ranges::find(addresses_, false, &SocketAddress::is_loopback);
  return found == addresses_.end() ? "" : found->text();
}

std::map<SocketAddress, ProcessId> Switchboard::other_hosts() {
  const auto locked = lock();
  std::map<SocketAddress, ProcessId> hosts;
  for (const auto& [id, path] : paths_) {
    for (const Offer& offer : path->offers) {
      if (!offer.address.is_loopback()) hosts[offer.address.at(0)] = id;
    }
  }
  return hosts;
}

void Switchboard::close() {
  const auto locked = lock();
  is_closed_ = true;
}

void Switchboard::ring_on(int fd) const { events_.watch(fd, EPOLLIN | EPOLLONESHOT, ~fd); }

void Switchboard::wait(Duration time) {
  // A descriptor in an epoll set slows every packet's arrival, so one that has rung the bell is
  // removed. A thread may have armed it again meanwhile, so sleepers are woken to arm it anew.
  if (const auto locked = lock(); !spent_.empty() && !is_closed_) {
    for (const int fd : std::exchange(spent_, {})) events_.ignore(fd);
    bell_.ring();
  }
  const Instant end = Instant::clock::now() + time;
  for (bool news = false; !news && time > 0s;
       time = std::chrono::ceil<Duration>(end - Instant::clock::now())) {
    const std::vector<int> tags = events_.take(time);
    const auto locked = lock();
    for (const int tag : tags) {
      news |= tag >= 0;
      if (tag >= 0) ready_.insert(tag);
      if (tag < 0 && std::ranges::count(spent_, ~tag) == 0) spent_.push_back(~tag);
      if (tag < 0) bell_.ring();
    }
    if (news && door != nullptr) door->ring();
  }
  if (const auto locked = lock(); !is_closed_) advance();
}

void Switchboard::advance() {
  if (!listener_) return;
  const Instant now = Instant::clock::now();
  for (Caller& caller : listener_->take(paths_.size())) answer(std::move(caller), now);
  std::erase_if(diallings_, [&](const std::weak_ptr<Dialling>& entry) {
    const std::shared_ptr<Dialling> dialling = entry.lock();
    if (!dialling) return true;
    try {
      dialling->advance(*this, now);
    } catch (const Error&) {  // It goes on when there are descriptors again.
    }
    if (dialling->is_over() && dialling->purpose() == Purpose::data) bell_.ring();
    if (dialling->is_over() && dialling->purpose() == Purpose::probe) probe_ended.notify_all();
    return dialling->is_over();
  });
  for (const ProcessId peer : with_spares_) tend_spares(*paths_.at(peer), now);
  if (now < next_sweep_) return;
  next_sweep_ = now + 1s;
  std::erase_if(paths_, [&](const auto& entry) {
    if (entry.second.use_count() == 1) with_spares_.erase(entry.first);
    return entry.second.use_count() == 1;
  });
}

void Switchboard::answer(Caller caller, Instant now) {
  constexpr std::size_t kMostSpares = 4;
  const auto greeting = unpack<Greeting>(caller.greeting);
  Connection& connection = *caller.connection;
  if (greeting.purpose == Purpose::rendezvous && hosts_rendezvous)
    return rendezvous.push_back(std::move(caller));
  if (greeting.purpose == Purpose::door && door != nullptr) {
    watch(*at_door.emplace_back(std::move(caller.connection)));
    return door->ring();
  }
  if (greeting.purpose == Purpose::doctor && !connection.socket().is_other_users()) {
    connection.write(pack(Greeting{Purpose::doctor, id_, 0}));
    return watch(*doctors_.emplace_back(std::move(caller.connection)));
  }
  const auto found = paths_.find(greeting.from);
  if (greeting.to != id_towards(id_, greeting.from) || found == paths_.end()) return;
  Path& path = *found->second;
  path.spares_ended_at.reset();
  connection.write(pack(greeting.answer()));
  if (greeting.purpose == Purpose::probe) {
    path.probed_at[connection.socket().own_address().at(0)] = now;
    if (path.round_trip == 0s) path.round_trip = connection.round_trip();
  } else if (greeting.purpose == Purpose::control) {
    watch(*control_.emplace_back(std::move(caller.connection)));
  } else if (greeting.purpose == Purpose::data) {
    stop_watching(connection);
    data_.emplace_back(path.id, std::move(caller.connection));
    has_data_ = true;
    bell_.ring();
  } else if (greeting.purpose == Purpose::spare) {
    const auto source = connection.socket().peer_address().value_or(SocketAddress());
    path.is_behind_nat |= std::ranges::none_of(path.offers, [&](const Offer& offer) {
      return !offer.is_forwarded && offer.address.ip == source.ip;
    });
    if (path.spares.size() == kMostSpares) path.spares.pop_front();
    watch(*path.spares.emplace_back(std::move(caller.connection)));
    with_spares_.insert(path.id);
  }
}

void Switchboard::tend_spares(Path& path, Instant now) {
  std::erase_if(path.spares, [&](const std::unique_ptr<Connection>& spare) {
    std::string stray;
    if (!take_event(*spare) || (!spare->fill(stray, 1) && !spare->is_over())) return false;
    if (spare->state() == Connection::State::ended) path.spares_ended_at = now;
    return true;
  });
  for (Path::OwnSpare& spare : path.own_spares) {
    try {
      if (!path.can_call_us) tend(spare, path, now);
    } catch (const Error&) {  // It is tried again when there are descriptors.
    }
  }
}

// An idle spare has a TCP keepalive every second. That keeps a NAT's entry alive, and detects a
// spare that the other process used up during a cut.
void Switchboard::tend(Path::OwnSpare& spare, Path& path, Instant now) {
  auto& [connection, greeting] = spare.ready;
  if (spare.dialling && spare.dialling->connection) {
    connection = std::move(std::exchange(spare.dialling, nullptr)->connection);
    for (const int option : {TCP_KEEPIDLE, TCP_KEEPINTVL})
      connection->socket().set(IPPROTO_TCP, option, 1);
    connection->socket().set(IPPROTO_TCP, TCP_KEEPCNT, 2);
    connection->socket().set(SOL_SOCKET, SO_KEEPALIVE, 1);
    watch(*connection);
    spare.next_dial = {};
  }
  if (connection && take_event(*connection)) {
    if (connection->fill(greeting, kGreetingBytes)) {
      connection->socket().set(SOL_SOCKET, SO_KEEPALIVE, 0);
      const Purpose purpose = unpack<Greeting>(greeting).purpose;
      Caller caller = std::exchange(spare.ready, {});
      if (purpose == Purpose::control || purpose == Purpose::data) answer(std::move(caller), now);
    } else if (connection->is_over()) {
      spare.ready = {};
    }
  }
  const bool awaits_answer = spare.dialling && spare.dialling->state() == Dialling::State::reached;
  if (connection || awaits_answer || now < spare.next_dial) return;
  spare.next_dial = now + 400ms + 4 * path.round_trip;
  spare.dialling =
      dial(path, Purpose::spare, std::chrono::ceil<Duration>(1s + 6 * path.round_trip));
}

}  // namespace ringlet
