#include "transport/links/stream/socket.hpp"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/un.h>

#include <set>

#include "base/error.hpp"

namespace ringlet {
namespace {

constexpr int kSocketFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;

// Under the fork lock. Sockets outlive the exit handlers, so it is never destroyed.
std::set<int>& open_sockets() {
  static auto* const all = new std::set<int>;
  return *all;
}

std::optional<SocketAddress> address_by(int (*ask)(int, sockaddr*, socklen_t*), int fd) {
  sockaddr_storage storage{};
  socklen_t length = sizeof storage;
  ask(fd, reinterpret_cast<sockaddr*>(&storage), &length);
  return SocketAddress::of(reinterpret_cast<sockaddr*>(&storage));
}

}  // namespace

template <class Open>
Socket Socket::adopt(Open open) {
  Socket socket;
  const std::lock_guard lock(fork_lock());
  socket.fd_ = open();
  if (socket) open_sockets().insert(socket.fd_);
  return socket;
}

// An accepted socket inherits these options.
Socket Socket::open(const SocketAddress& like) {
  Socket socket =
      adopt([&] { return ::socket(like.raw().ss_family, SOCK_STREAM | kSocketFlags, 0); });
  if (!socket) return socket;
  socket.set(SOL_SOCKET, SO_REUSEADDR, 1);
  socket.set(IPPROTO_TCP, TCP_NODELAY, 1);
  if (like.is_ipv6()) socket.set(IPPROTO_IPV6, IPV6_V6ONLY, 0);
  return socket;
}

Socket Socket::listen(const SocketAddress& address) {
  Socket socket = open(address);
  const sockaddr_storage raw = address.raw();
  const bool listens = socket &&
                       bind(socket.fd_, reinterpret_cast<const sockaddr*>(&raw), sizeof raw) == 0 &&
                       ::listen(socket.fd_, SOMAXCONN) == 0;
  return listens ? std::move(socket) : Socket();
}

Socket Socket::open_locally(std::string_view name, int (*use)(int, const sockaddr*, socklen_t)) {
  Socket socket = adopt([] { return ::socket(AF_UNIX, SOCK_STREAM | kSocketFlags, 0); });
  sockaddr_un address{AF_UNIX, {}};
  const auto length = offsetof(sockaddr_un, sun_path) + 1 +
                      name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  return use(socket.fd_, reinterpret_cast<sockaddr*>(&address), length) == 0 ? std::move(socket)
                                                                             : Socket();
}

Socket Socket::listen_locally(std::string_view name) {
  Socket socket = open_locally(name, bind);
  return ::listen(socket.fd_, SOMAXCONN) == 0 ? std::move(socket) : Socket();
}

Socket Socket::call_locally(std::string_view name) { return open_locally(name, connect); }

bool Socket::is_other_users() const {
  ucred other{};
  socklen_t length = sizeof other;
  getsockopt(fd_, SOL_SOCKET, SO_PEERCRED, &other, &length);
  return !peer_address() && other.uid != 0 && other.uid != geteuid();
}

SocketAddress Socket::any_address(int port) {
  return (open(SocketAddress()) ? SocketAddress() : SocketAddress::ipv4({})).at(port);
}

bool Socket::is_unused(int port) {
  const SocketAddress address = any_address(port);
  const Socket socket = open(address);
  socket.set(SOL_SOCKET, SO_REUSEADDR, 0);
  const sockaddr_storage raw = address.raw();
  return bind(socket.fd_, reinterpret_cast<const sockaddr*>(&raw), sizeof raw) == 0;
}

Socket Socket::accept() const {
  return adopt([&] { return accept4(fd_, nullptr, nullptr, kSocketFlags); });
}

Socket::~Socket() {
  if (fd_ < 0) return;
  const int error = errno;
  const std::lock_guard lock(fork_lock());
  open_sockets().erase(fd_);
  ::close(fd_);
  errno = error;
}

SocketAddress Socket::own_address() const {
  return address_by(getsockname, fd_).value_or(SocketAddress());
}

std::optional<SocketAddress> Socket::peer_address() const { return address_by(getpeername, fd_); }

std::mutex& Socket::fork_lock() {
  static constinit std::mutex mutex;
  return mutex;
}

void Socket::disown_all() {
  for (const int fd : std::exchange(open_sockets(), {})) ::close(fd);
}

EventSet::EventSet() : epoll_(epoll_create1(EPOLL_CLOEXEC)) {
  if (!epoll_) fail(ErrorCode::startup, "{}", kFewDescriptors);
}

void EventSet::watch(int fd, std::uint32_t mask, std::optional<int> tag) const {
  epoll_event event{mask, {.fd = tag.value_or(fd)}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) != 0)
    epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, fd, &event);
}

void EventSet::ignore(int fd) const { epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr); }

std::vector<int> EventSet::take(std::chrono::milliseconds time) const {
  std::array<epoll_event, 64> events;
  const int count =
      epoll_wait(epoll_.get(), events.data(), events.size(), static_cast<int>(time.count()));
  std::vector<int> tags(std::max(count, 0));
  for (std::size_t i = 0; i < tags.size(); ++i) tags[i] = events[i].data.fd;
  return tags;
}

}  // namespace ringlet
