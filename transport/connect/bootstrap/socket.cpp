#include "transport/connect/bootstrap/socket.hpp"

#include <linux/sockios.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>

#include "base/error.hpp"
#include "base/text.hpp"

namespace ringlet {
namespace {

using namespace std::chrono_literals;

constexpr int kFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;

struct Resolved {
  std::unique_ptr<addrinfo, void (*)(addrinfo*)> list;
  std::string problem;
};

Resolved resolve(const Address& address, int flags = 0) {
  addrinfo hints{};
  hints.ai_flags = flags | AI_NUMERICSERV;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* list = nullptr;
  const int status =
      getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &list);
  return {{list, freeaddrinfo}, status == 0 ? "" : gai_strerror(status)};
}

void set_option(const Descriptor& socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof value);
}

// An accepted socket inherits these options.
Descriptor open_socket(int family) {
  Descriptor socket(::socket(family, SOCK_STREAM | kFlags, 0));
  if (!socket) return socket;
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  if (family == AF_INET6) set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  return socket;
}

bool is_loopback(const addrinfo& entry) {
  if (entry.ai_family == AF_INET6) {
    return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(entry.ai_addr)->sin6_addr);
  }
  const in_addr ip = reinterpret_cast<const sockaddr_in*>(entry.ai_addr)->sin_addr;
  return ntohl(ip.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

// Debian maps a host's own name to 127.0.1.1, while other hosts know it by its real address.
bool hides_real_address(const Address& address, const addrinfo& entry) {
  return is_loopback(entry) && strcasestr(address.host.c_str(), "localhost") == nullptr &&
         !resolve(address, AI_NUMERICHOST).list;
}

// The kernel may pick the very port that we call as our own, if nobody listens there yet.
bool is_connected_to_itself(const Descriptor& socket, const addrinfo& peer) {
  sockaddr_storage own{};
  socklen_t length = sizeof own;
  getsockname(socket.get(), reinterpret_cast<sockaddr*>(&own), &length);
  return length == peer.ai_addrlen && std::memcmp(&own, peer.ai_addr, length) == 0;
}

/// Zero, or an errno.
int connect_socket(const Descriptor& socket, const addrinfo& peer, const Deadline& deadline) {
  if (connect(socket.get(), peer.ai_addr, peer.ai_addrlen) != 0 && errno != EINPROGRESS) {
    return errno;
  }
  if (!deadline.wait(socket, POLLOUT)) return ETIMEDOUT;
  int error = 0;
  socklen_t length = sizeof error;
  getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &length);
  return error == 0 && is_connected_to_itself(socket, peer) ? ECONNREFUSED : error;
}

}  // namespace

Deadline Deadline::within(Duration time) const {
  const Deadline other(time);
  return other.end_ < end_ ? other : *this;
}

bool Deadline::wait(std::span<pollfd> sockets) const {
  do {
    const Duration left =
        std::clamp<Duration>(std::chrono::ceil<Duration>(end_ - Clock::now()), 0ms, 1h);
    const int ready = poll(sockets.data(), sockets.size(), static_cast<int>(left.count()));
    if (ready > 0) return true;
    if (ready < 0 && errno != EINTR) {
      fail(ErrorCode::startup, "cannot wait on {} sockets: {}; try a higher ulimit -n",
           sockets.size(), errno_text());
    }
  } while (!passed());
  return false;
}

bool Deadline::wait(const Descriptor& socket, short events) const {
  pollfd one[] = {{socket.get(), events, 0}};
  return wait(one);
}

Address Address::parse(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  try {
    if (colon != text.npos && !host.empty() && (bracketed || host.find(':') == host.npos)) {
      return {std::string(host), parse_int(text.substr(colon + 1), 1, 65535)};
    }
  } catch (const Error&) {  // A bad port, which is reported below.
  }
  fail(ErrorCode::startup,
       "RINGLET_RENDEZVOUS: '{}' is not a host and port such as node0:29500 or [fd00::1]:29500",
       text);
}

Opened listen_on(const Address& address) {
  Resolved found = resolve(address);
  if (found.list && hides_real_address(address, *found.list)) {
    found = resolve({open_socket(AF_INET6) ? "::" : "0.0.0.0", address.port});
  }
  for (const addrinfo* entry = found.list.get(); entry != nullptr; entry = entry->ai_next) {
    Descriptor socket = open_socket(entry->ai_family);
    if (socket && bind(socket.get(), entry->ai_addr, entry->ai_addrlen) == 0 &&
        listen(socket.get(), SOMAXCONN) == 0) {
      return {std::move(socket)};
    }
    const int error = errno;
    found.problem = errno_text(error);
    if (error == EADDRINUSE) break;  // Ranks would call that listener, and never reach ours.
  }
  return {{}, found.problem};
}

Opened connect_to(const Address& address, const Deadline& deadline) {
  Resolved found = resolve(address);
  for (const addrinfo* entry = found.list.get(); entry != nullptr; entry = entry->ai_next) {
    Descriptor socket = open_socket(entry->ai_family);
    // An address that drops packets must leave time for the next.
    const int error = socket ? connect_socket(socket, *entry, deadline.within(5s)) : errno;
    if (error == 0) return {std::move(socket)};
    found.problem = errno_text(error);
  }
  return {{}, found.problem};
}

Descriptor accept_from(const Descriptor& listener) {
  return Descriptor(accept4(listener.get(), nullptr, nullptr, kFlags));
}

bool send_all(const Descriptor& socket, std::string_view bytes, const Deadline& deadline) {
  while (send_some(socket, bytes)) {
    if (bytes.empty() || !deadline.wait(socket, POLLOUT)) break;
  }
  return bytes.empty();
}

bool send_some(const Descriptor& socket, std::string_view& bytes) {
  const ssize_t sent = send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (sent > 0) bytes.remove_prefix(sent);
  return sent >= 0 || errno == EAGAIN;
}

bool has_undelivered(const Descriptor& socket) {
  int bytes = 0;
  return ioctl(socket.get(), SIOCOUTQ, &bytes) == 0 && bytes > 0;
}

bool receive_some(const Descriptor& socket, std::string& inbox, std::size_t bytes) {
  // In pieces, so that memory follows what arrives rather than what a header claims.
  char piece[16 << 10];
  while (inbox.size() < bytes) {
    const ssize_t got = recv(socket.get(), piece, std::min(sizeof piece, bytes - inbox.size()), 0);
    if (got <= 0) return got < 0 && errno == EAGAIN;
    inbox.append(piece, got);
  }
  return true;
}

}  // namespace ringlet
