#include "transport/links/tcp_streams.hpp"

#include <netinet/tcp.h>
#include <poll.h>
#include <sys/epoll.h>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "topology/profile.hpp"

namespace ringlet {
namespace {

constexpr int kFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;

const sockaddr* generic(const SocketAddress& address) {
  return reinterpret_cast<const sockaddr*>(&address);
}

/// A firewall that lets UCX through lets these through. We take the last, since UCX takes the
/// first.
std::vector<int> ports_to_try() {
  std::vector<int> ports;
  const std::string setting = environment("UCX_TCP_PORT_RANGE").value_or("0");
  const auto ends = split(setting, '-');
  for (int port = parse_int(ends.back(), 0, 65535); port >= parse_int(ends[0], 0, 65535); --port)
    ports.push_back(port);
  if (setting != "0") ports.push_back(0);
  return ports;
}

}  // namespace

class TcpStreams::Socket final : public Stream {
 public:
  Socket(TcpStreams& all, int fd) : fd(fd), all_(all) {
    Socket::vouch(false);
    set(IPPROTO_TCP, TCP_NODELAY, 1);
  }
  ~Socket() override {
    Socket::vouch(false);
    const std::lock_guard lock(all_.mutex_);
    all_.has_event_.erase(fd);
    ::close(fd);
  }

  void connect(const SocketAddress& address, Duration patience) {
    patience_ = patience;
    state_ = State::connecting;
    if (::connect(fd, generic(address), sizeof address) != 0 && errno != EINPROGRESS) note_error();
  }
  std::size_t write(std::string_view bytes) override {
    const ssize_t sent = send(fd, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN) state_ = State::broken;
    return std::max<ssize_t>(sent, 0);
  }
  State read(std::string& bytes, bool /*thorough*/) override {
    if (state_ > State::open || !all_.take_event(fd)) return state_;
    std::array<char, 4096> piece;
    ssize_t got = 0;
    while ((got = recv(fd, piece.data(), piece.size(), 0)) > 0) bytes.append(piece.data(), got);
    if (got == 0) return state_ = State::ended;
    if (errno != EAGAIN) return note_error();
    SocketAddress peer{};
    socklen_t length = sizeof peer;
    if (state_ == State::open || getpeername(fd, reinterpret_cast<sockaddr*>(&peer), &length) != 0)
      return state_;
    // TCP's own retries back off during a cut, and would prolong it by as much again.
    set(IPPROTO_TCP, TCP_USER_TIMEOUT, static_cast<int>(patience_.count()));
    return state_ = State::open;
  }
  void vouch(bool is_complete) override { set(SOL_SOCKET, SO_LINGER, linger{!is_complete, 0}); }
  std::chrono::microseconds round_trip() const override {
    tcp_info info{};
    socklen_t length = sizeof info;
    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length);
    return std::chrono::microseconds(info.tcpi_rtt);
  }

  template <class Value>
  void set(int level, int name, Value value) const {
    setsockopt(fd, level, name, &value, sizeof value);
  }

  const int fd;

 private:
  State note_error() { return state_ = errno == ECONNREFUSED ? State::refused : State::broken; }

  TcpStreams& all_;
  State state_ = State::open;
  Duration patience_{};
};

TcpStreams::TcpStreams(Doorbell& bell) : bell_(bell), events_(epoll_create1(EPOLL_CLOEXEC)) {
  if (!events_) fail(ErrorCode::startup, "{}", kFewDescriptors);
}

std::unique_ptr<TcpStreams::Socket> TcpStreams::adopt(const std::function<int()>& open) {
  const std::lock_guard lock(mutex_);
  const int fd = open();
  if (fd < 0 && (errno == EMFILE || errno == ENFILE))
    fail(ErrorCode::system, "{}", kFewDescriptors);
  if (fd < 0) return nullptr;
  has_event_[fd] = true;
  epoll_event event{EPOLLIN | EPOLLOUT | EPOLLET, {.fd = fd}};
  epoll_ctl(events_.get(), EPOLL_CTL_ADD, fd, &event);
  return std::make_unique<Socket>(*this, fd);
}

bool TcpStreams::take_event(int fd) {
  const std::lock_guard lock(mutex_);
  return std::exchange(has_event_[fd], false);
}

std::vector<SocketAddress> TcpStreams::listen(std::span<const SocketAddress> addresses) {
  std::vector<SocketAddress> bound;
  const std::vector<int> ports = ports_to_try();
  for (SocketAddress address : addresses) {
    auto socket = adopt([&] { return ::socket(address.v4.sin_family, SOCK_STREAM | kFlags, 0); });
    const auto binds = [&](int port) {
      address.v4.sin_port = htons(port);
      return bind(socket->fd, generic(address), sizeof address) == 0;
    };
    if (!socket || std::ranges::none_of(ports, binds) || ::listen(socket->fd, SOMAXCONN) != 0)
      continue;
    if (ports.size() > 1 && address.v4.sin_port == 0) {
      log(LogLevel::warning,
          "UCX_TCP_PORT_RANGE is used up, so control connections get a port outside it. Behind a "
          "firewall, give it two ports for each rank of a host");
    }
    socklen_t length = sizeof address;
    getsockname(socket->fd, reinterpret_cast<sockaddr*>(&bound.emplace_back()), &length);
    const std::lock_guard lock(mutex_);
    listeners_.push_back(std::move(socket));
  }
  if (bound.empty())
    fail(ErrorCode::startup, "no address takes control connections; set RINGLET_INTERFACE");
  return bound;
}

Dial TcpStreams::dial_to(std::vector<SocketAddress> addresses) {
  return [this, addresses = std::move(addresses)](unsigned attempt, Duration patience) {
    const SocketAddress& address = addresses.at(attempt % addresses.size());
    auto socket = adopt([&] { return ::socket(address.v4.sin_family, SOCK_STREAM | kFlags, 0); });
    if (socket) socket->connect(address, patience);
    return socket;
  };
}

// A first packet may wait for its route to be found.
std::chrono::microseconds TcpStreams::round_trip_to(const std::vector<SocketAddress>& addresses) {
  auto least = time_to_connect(addresses);
  for (int again = 0; again < 2 && least >= kLongLink; ++again) {
    if (const auto time = time_to_connect(addresses); time.count() > 0)
      least = std::min(least, time);
  }
  return least;
}

std::chrono::microseconds TcpStreams::time_to_connect(const std::vector<SocketAddress>& addresses) {
  constexpr Duration kLongestRoundTrip{900};  // Less than TCP waits before it tries again.
  std::vector<std::unique_ptr<Stream>> streams;
  std::vector<pollfd> sockets;
  for (const SocketAddress& address : addresses) {
    if (!streams.emplace_back(dial_to({address})(0, {}))) return {};
    sockets.push_back({static_cast<Socket&>(*streams.back()).fd, POLLOUT, 0});
  }
  const auto end = std::chrono::steady_clock::now() + kLongestRoundTrip;
  for (std::size_t failed = 0; failed < sockets.size();) {
    const auto left = std::chrono::ceil<Duration>(end - std::chrono::steady_clock::now()).count();
    if (left <= 0) break;
    poll(sockets.data(), sockets.size(), static_cast<int>(left));
    for (std::size_t i = 0; i < sockets.size(); ++i) {
      if (sockets[i].revents == POLLOUT) return streams[i]->round_trip();
      if (sockets[i].revents != 0) sockets[i].fd = -1, ++failed;
    }
  }
  return {};
}

std::unique_ptr<Stream> TcpStreams::accept() {
  return adopt([&] {
    for (const auto& listener : listeners_) {
      bool& waiting = has_event_[listener->fd];
      const int fd = waiting ? accept4(listener->fd, nullptr, nullptr, kFlags) : -1;
      if (waiting && (fd >= 0 || errno != EAGAIN)) return fd;
      waiting = false;
    }
    errno = EAGAIN;
    return -1;
  });
}

void TcpStreams::ring_on(int fd) {
  epoll_event event{EPOLLIN | EPOLLONESHOT, {.fd = ~fd}};
  if (epoll_ctl(events_.get(), EPOLL_CTL_MOD, fd, &event) != 0)
    epoll_ctl(events_.get(), EPOLL_CTL_ADD, fd, &event);
}

void TcpStreams::stop_ringing() {
  const std::lock_guard lock(mutex_);
  rings_ = false;
}

void TcpStreams::wait(Duration time) {
  // A descriptor that epoll still lists slows every packet's arrival, so one that has rung is taken
  // out. A thread may have armed it again meanwhile, so sleepers are woken to repeat that.
  if (const std::lock_guard lock(mutex_); !spent_.empty() && rings_) {
    for (const int fd : spent_) epoll_ctl(events_.get(), EPOLL_CTL_DEL, fd, nullptr);
    spent_.clear();
    bell_.ring();
  }
  const auto end = std::chrono::steady_clock::now() + time;
  for (bool news = false; !news && time.count() > 0;
       time = std::chrono::ceil<Duration>(end - std::chrono::steady_clock::now())) {
    std::array<epoll_event, 64> events;
    const int count =
        epoll_wait(events_.get(), events.data(), events.size(), static_cast<int>(time.count()));
    const std::lock_guard lock(mutex_);
    for (const epoll_event& event : std::span(events).first(std::max(count, 0))) {
      const int fd = event.data.fd;
      if (const auto ours = has_event_.find(fd); ours != has_event_.end())
        news = ours->second = true;
      if (fd >= 0) continue;
      if (std::ranges::count(spent_, ~fd) == 0) spent_.push_back(~fd);
      bell_.ring();
    }
  }
}

void TcpStreams::disown() const {
  for (const auto& [fd, has_event] : has_event_) ::close(fd);
}

}  // namespace ringlet
