#include "transport/connect/bootstrap/venue.hpp"

#include <cstring>

namespace ringlet {

bool hides_real_address(const HostAndPort& name, const SocketAddress& address) {
  return address.is_loopback() && strcasestr(name.host.c_str(), "localhost") == nullptr &&
         !name.is_numeric();
}

HostAndPort venue_of(const Settings& settings) {
  const std::optional<HostAndPort> name = HostAndPort::parse(settings.rendezvous);
  if (name && name->port != 0) return *name;
  fail(ErrorCode::startup,
       "RINGLET_RENDEZVOUS: '{}' is not a host and port such as node0:29500 or [fd00::1]:29500",
       settings.rendezvous);
}

Reached reach(const Settings& settings, const Deadline& deadline) try {
  auto [addresses, problem] = venue_of(settings).resolve();
  std::list<std::unique_ptr<Connection>> all;
  for (const SocketAddress& address : addresses)
    all.push_back(std::make_unique<Connection>(address, settings.key));
  // TCP tries ever more rarely, so after a while a new call is quicker.
  for (const Deadline end = deadline.within(std::chrono::seconds(5)); !all.empty();) {
    std::vector<pollfd> sockets;
    for (auto next = all.begin(); next != all.end();) {
      const auto one = next++;
      if ((*one)->advance() == Connection::State::connecting) {
        sockets.push_back({(*one)->socket().get(), POLLOUT, 0});
      } else if (!(*one)->is_over() || (*one)->state() == Connection::State::rejected) {
        return {std::move(*one)};
      } else {
        problem = (*one)->problem();
        all.erase(one);
      }
    }
    if (!sockets.empty() && !end.wait(sockets)) return {{}, errno_text(ETIMEDOUT)};
  }
  return {{}, problem};
} catch (const Error& error) {
  throw Error(ErrorCode::startup, error.what());
}

std::optional<Venue::Failure> Venue::open(const Settings& settings) {
  const HostAndPort name = venue_of(settings);
  auto [addresses, problem] = name.resolve();
  if (addresses.empty()) return {{problem, true}};
  if (hides_real_address(name, addresses[0])) addresses = {Socket::any_address(name.port)};
  // The name may stand for an address that is forwarded to this host.
  if (const auto advertised = HostAndPort::parse(settings.advertise)) {
    const bool is_mapped = advertised->port == name.port && settings.port;
    addresses.push_back(Socket::any_address(is_mapped ? settings.port.value_or(0) : name.port));
  }
  for (const SocketAddress& address : addresses) {
    if (Socket socket = Socket::listen(address)) {
      listener_.emplace().add(std::move(socket));
      listener_->key = settings.key;
      return std::nullopt;
    }
    const int error = errno;
    problem = errno_text(error);
    if (error != EADDRINUSE) continue;
    if (switchboard_ == nullptr) break;  // Ranks would call that listener, and never reach ours.
    const auto lock = switchboard_->lock();
    if (switchboard_->port() != static_cast<int>(address.port) || switchboard_->hosts_rendezvous)
      break;
    switchboard_->use_key(settings.key);
    switchboard_->hosts_rendezvous = is_borrowed_ = true;
    return std::nullopt;
  }
  return {{problem, false}};
}

void Venue::close() {
  listener_.reset();
  if (!std::exchange(is_borrowed_, false)) return;
  const auto lock = switchboard_->lock();
  switchboard_->hosts_rendezvous = false;
  switchboard_->rendezvous.clear();
}

std::vector<pollfd> Venue::events() const {
  return listener_ ? std::vector<pollfd>{{listener_->fd(), POLLIN, 0}} : std::vector<pollfd>();
}

std::vector<Caller> Venue::take(std::size_t expected) {
  if (listener_) return listener_->take(expected);
  if (!is_borrowed_) return {};
  const auto lock = switchboard_->lock();
  return std::exchange(switchboard_->rendezvous, {});
}

}  // namespace ringlet
