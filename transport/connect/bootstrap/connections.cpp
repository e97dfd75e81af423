#include "transport/connect/bootstrap/connections.hpp"

#include <sys/eventfd.h>

#include <algorithm>

#include "base/signals.hpp"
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

// In pieces, since all lines share the bytes, and a connection copies what it cannot send.
void Connections::Line::write() {
  constexpr std::size_t kPiece = 64 << 10;
  while (connection->advance() == Connection::State::open && connection->is_flushed() &&
         !outbox.empty()) {
    connection->write(std::string_view(*outbox.front()).substr(written, kPiece));
    if ((written += kPiece) < outbox.front()->size()) continue;
    written = 0;
    outbox.erase(outbox.begin());
  }
}

std::optional<Packet> Connections::Line::read(std::size_t longest_body) {
  const auto not_yet = [&]() -> std::optional<Packet> {
    if (!connection->is_over()) return std::nullopt;
    if (connection->state() == Connection::State::rejected) return Packet{Packet::rejected};
    return Packet{has_heard || !inbox.empty() ? Packet::ended : Packet::unanswered};
  };
  if (!connection->fill(inbox, sizeof(PacketHeader))) return not_yet();
  has_heard = true;
  const auto [magic, kind, length] = unpack<PacketHeader>(inbox);
  if (magic != kRendezvousMagic || kind >= Packet::ended || length > longest_body) return Packet{};
  if (kind == Packet::heartbeat && length != sizeof(Duration)) return Packet{};
  if (!connection->fill(inbox, sizeof(PacketHeader) + length)) return not_yet();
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

void Connections::add(int rank, std::unique_ptr<Connection> connection, std::string greeting) {
  Line& line = all_[rank] = {std::move(connection)};
  if (!greeting.empty())
    line.outbox.push_back(std::make_shared<const std::string>(std::move(greeting)));
  line.write();
  beat({&line, 1});
}

void Connections::send(const Packet& packet) {
  const auto bytes = std::make_shared<const std::string>(packet.bytes());
  for (Line& line : all_) {
    if (!line.connection) continue;
    line.outbox.push_back(bytes);
    line.write();
  }
}

std::optional<Packet> Connections::take(int rank) {
  Line& line = all_[rank];
  return line.is_lost() ? line.packet : std::exchange(line.packet, std::nullopt);
}

void Connections::beat(std::span<Line> lines) const {
  const auto bytes =
      std::make_shared<const std::string>(Packet{Packet::heartbeat, pack(interval_)}.bytes());
  for (Line& line : lines) {
    if (!line.connection) continue;
    if (line.outbox.empty()) line.outbox.push_back(bytes);
    line.write();
  }
}

void Connections::receive(Line& line) {
  line.silence = {};
  line.packet = line.read(longest_body_);
  if (!line.packet || line.packet->kind != Packet::heartbeat) return;
  const auto asked = unpack<Duration>(std::exchange(line.packet, std::nullopt)->body);
  interval_ = std::clamp(asked, kShortestInterval, interval_);
}

void Connections::advance(const Deadline& deadline, std::vector<pollfd> others) {
  if (now() - last_beat_ >= interval_) {
    last_beat_ = now();
    if (!closing_) beat(all_);
  }
  std::vector<pollfd> sockets;
  std::vector<Line*> polled;
  Duration pause = last_beat_ + interval_ - now();
  const auto needs_no_event = [](const Line* line) {
    return line->connection->has_read_ahead() || line->connection->is_over();
  };
  for (Line& line : all_) {
    if (!line.connection || line.packet) continue;
    sockets.push_back({line.connection->socket().get(), line.connection->events(), 0});
    polled.push_back(&line);
    if (peer_timeout_ > 0s) pause = std::min(pause, peer_timeout_ - line.silence);
  }
  sockets.insert(sockets.end(), others.begin(), others.end());
  deadline.within(std::ranges::any_of(polled, needs_no_event) ? -1ms : std::max(pause, 1ms))
      .wait(sockets);

  // A longer gap means that this process was stopped. The others' silence proves nothing then.
  const Time before = std::exchange(last_advance_, now());
  const Duration waited = std::min(last_advance_ - before, interval_);
  for (std::size_t i = 0; i < polled.size(); ++i) {
    Line& line = *polled[i];
    if (sockets[i].revents != 0) line.write();
    if ((sockets[i].revents & ~POLLOUT) != 0 || needs_no_event(&line)) {
      receive(line);
    } else if (peer_timeout_ > 0s && (line.silence += waited) >= peer_timeout_) {
      line.packet = Packet{Packet::silent};
    }
  }
}

// A heartbeat that meets a closed socket resets the connection, and TCP then drops whatever it has
// not delivered. So we wait for delivery before closing. No event signals it, so we poll.
void Connections::close(const Deadline& deadline) noexcept try {
  take_back();
  closing_ = true;
  for (;; advance(deadline.within(2ms))) {
    for (Line& line : all_) {
      if (!line.connection) continue;
      const bool delivered = line.outbox.empty() && line.connection->is_delivered();
      if (delivered || line.is_lost() || deadline.passed()) line = {};
      line.packet.reset();
    }
    if (std::ranges::none_of(all_, [](const Line& line) { return bool(line.connection); })) return;
  }
} catch (const std::exception&) {  // The sockets close with this object.
}

void Connections::hand_over() {
  const SignalsBlocked blocked;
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
