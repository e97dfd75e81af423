#include "transport/connect/bootstrap/connections.hpp"

#include <sys/eventfd.h>

#include <algorithm>
#include <csignal>

#include "base/wire.hpp"

namespace ringlet {
namespace {

using namespace std::chrono_literals;

constexpr Duration kShortestInterval = 5ms;
constexpr Duration kLongestInterval = 1h;  // For a rank with no peer timeout.

struct PacketHeader {
  std::uint64_t magic;
  Packet::Kind kind;
  std::uint64_t length;
};

}  // namespace

std::string Packet::bytes() const {
  return pack(PacketHeader{kRendezvousMagic, kind, body.size()}) + body;
}

void Connections::Connection::write() {
  while (!outbox.empty()) {
    std::string_view rest = std::string_view(*outbox.front()).substr(written);
    // The last packet from a rank that has closed is still to be read, so this is not yet the end.
    if (!send_some(socket, rest)) return outbox.clear();
    written = rest.empty() ? 0 : outbox.front()->size() - rest.size();
    if (!rest.empty()) return;
    outbox.erase(outbox.begin());
  }
}

std::optional<Packet> Connections::Connection::read(std::size_t longest_body) {
  if (!receive_some(socket, inbox, sizeof(PacketHeader))) return Packet{};
  if (inbox.size() < sizeof(PacketHeader)) return std::nullopt;
  const auto [magic, kind, length] = unpack<PacketHeader>(inbox);
  if (magic != kRendezvousMagic || kind >= Packet::ended || length > longest_body) return Packet{};
  if (kind == Packet::heartbeat && length != sizeof(Duration)) return Packet{};
  if (!receive_some(socket, inbox, sizeof(PacketHeader) + length)) return Packet{};
  if (inbox.size() < sizeof(PacketHeader) + length) return std::nullopt;
  return Packet{kind, std::exchange(inbox, {}).substr(sizeof(PacketHeader))};
}

Connections::Connections(int ranks, std::size_t longest_body, const Settings& settings)
    : all_(ranks),
      longest_body_(longest_body),
      peer_timeout_(settings.peer_timeout),
      interval_(peer_timeout_ > 0s ? std::max(settings.heartbeat, kShortestInterval)
                                   : kLongestInterval),
      stop_(eventfd(0, EFD_CLOEXEC)) {
  if (!stop_)
    fail(ErrorCode::startup, "no descriptor for the rendezvous: {}; raise ulimit -n", errno_text());
}

void Connections::add(int rank, Descriptor socket) {
  all_[rank] = {std::move(socket)};
  beat({&all_[rank], 1});
}

void Connections::send(const Packet& packet) {
  const auto bytes = std::make_shared<const std::string>(packet.bytes());
  for (Connection& connection : all_) {
    if (connection.socket) connection.outbox.push_back(bytes);
    connection.write();
  }
}

std::optional<Packet> Connections::take(int rank) {
  Connection& connection = all_[rank];
  return connection.is_lost() ? connection.packet : std::exchange(connection.packet, std::nullopt);
}

void Connections::beat(std::span<Connection> connections) const {
  const auto bytes =
      std::make_shared<const std::string>(Packet{Packet::heartbeat, pack(interval_)}.bytes());
  for (Connection& connection : connections) {
    if (connection.socket && connection.outbox.empty()) connection.outbox.push_back(bytes);
    connection.write();
  }
}

void Connections::receive(Connection& connection) {
  connection.silence = {};
  connection.packet = connection.read(longest_body_);
  if (!connection.packet || connection.packet->kind != Packet::heartbeat) return;
  const auto asked = unpack<Duration>(std::exchange(connection.packet, std::nullopt)->body);
  interval_ = std::clamp(asked, kShortestInterval, interval_);
}

void Connections::advance(const Deadline& deadline, std::vector<pollfd> others) {
  if (now() - last_beat_ >= interval_) {
    last_beat_ = now();
    if (!closing_) beat(all_);
  }
  std::vector<pollfd> sockets;
  std::vector<Connection*> polled;
  Duration pause = last_beat_ + interval_ - now();
  for (Connection& connection : all_) {
    if (!connection.socket || connection.packet) continue;
    const short events = connection.outbox.empty() ? POLLIN : POLLIN | POLLOUT;
    sockets.push_back({connection.socket.get(), events, 0});
    polled.push_back(&connection);
    if (peer_timeout_ > 0s) pause = std::min(pause, peer_timeout_ - connection.silence);
  }
  sockets.insert(sockets.end(), others.begin(), others.end());
  deadline.within(std::max(pause, 1ms)).wait(sockets);

  // A longer gap means that this process was stopped. The others' silence proves nothing then.
  const Time before = std::exchange(last_advance_, now());
  const Duration waited = std::min(last_advance_ - before, interval_);
  for (std::size_t i = 0; i < polled.size(); ++i) {
    Connection& connection = *polled[i];
    if ((sockets[i].revents & POLLOUT) != 0) connection.write();
    if ((sockets[i].revents & ~POLLOUT) != 0) {
      receive(connection);
    } else if (peer_timeout_ > 0s && (connection.silence += waited) >= peer_timeout_) {
      connection.packet = Packet{Packet::silent};
    }
  }
}

// A heartbeat that meets a closed socket resets the connection, and TCP then drops whatever it has
// not delivered. No event tells of the delivery, so we look again every few milliseconds.
void Connections::close(const Deadline& deadline) noexcept try {
  take_back();
  closing_ = true;
  for (;; advance(deadline.within(2ms))) {
    for (Connection& connection : all_) {
      if (!connection.socket) continue;
      const bool delivered = connection.outbox.empty() && !has_undelivered(connection.socket);
      if (delivered || connection.is_lost() || deadline.passed()) connection = {};
      connection.packet.reset();
    }
    if (std::ranges::none_of(all_, [](const Connection& c) { return bool(c.socket); })) return;
  }
} catch (const std::exception&) {  // The sockets close with this object.
}

void Connections::hand_over() {
  // The thread inherits the mask, so that signals reach the program's own threads.
  struct Mask {
    sigset_t before{};
    ~Mask() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
  } mask;
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &mask.before);
  thread_ = std::thread([this] {
    try {
      pollfd stop[] = {{stop_.get(), POLLIN, 0}};
      while (poll(stop, 1, 0) <= 0) advance(Deadline(Duration{}), {stop[0]});
    } catch (const std::exception&) {  // The caller meets the same trouble when it next waits.
    }
  });
}

void Connections::take_back() {
  if (!thread_.joinable()) return;
  eventfd_t count = 1;
  eventfd_write(stop_.get(), count);
  thread_.join();
  eventfd_read(stop_.get(), &count);
}

}  // namespace ringlet
