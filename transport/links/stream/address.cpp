#include "transport/links/stream/address.hpp"

#include <arpa/inet.h>
#include <netdb.h>

#include <cstring>

#include "base/error.hpp"
#include "base/text.hpp"

namespace ringlet {
namespace {

constexpr std::size_t kStartOfIpv4 = 12;

HostAndPort::Found look_up_host(const HostAndPort& name, int flags) {
  addrinfo hints{};
  hints.ai_flags = flags;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* list = nullptr;
  if (const int status = getaddrinfo(name.host.c_str(), nullptr, &hints, &list); status != 0)
    return {{}, gai_strerror(status)};
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(list, freeaddrinfo);
  HostAndPort::Found found;
  for (const addrinfo* entry = list; entry != nullptr; entry = entry->ai_next) {
    if (const auto address = SocketAddress::of(entry->ai_addr))
      found.addresses.push_back(address->at(name.port));
  }
  return found;
}

}  // namespace

std::optional<SocketAddress> SocketAddress::of(const sockaddr* raw) {
  if (raw != nullptr && raw->sa_family == AF_INET) {
    const auto& v4 = *reinterpret_cast<const sockaddr_in*>(raw);
    return ipv4(std::bit_cast<std::array<std::uint8_t, 4>>(v4.sin_addr)).at(ntohs(v4.sin_port));
  }
  if (raw == nullptr || raw->sa_family != AF_INET6) return std::nullopt;
  const auto& v6 = *reinterpret_cast<const sockaddr_in6*>(raw);
  return {{std::bit_cast<decltype(ip)>(v6.sin6_addr), v6.sin6_scope_id, ntohs(v6.sin6_port)}};
}

SocketAddress SocketAddress::ipv4(std::array<std::uint8_t, 4> bytes) {
  return {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 255, 255, bytes[0], bytes[1], bytes[2], bytes[3]}};
}

bool SocketAddress::is_ipv6() const {
  return !std::equal(ip.begin(), ip.begin() + kStartOfIpv4, ipv4({}).ip.begin());
}

bool SocketAddress::is_loopback() const {
  return is_ipv6() ? ip == std::bit_cast<decltype(ip)>(in6addr_loopback) : ip[kStartOfIpv4] == 127;
}

bool SocketAddress::is_link_local() const {
  return is_ipv6() ? ip[0] == 0xfe && (ip[1] & 0xc0) == 0x80
                   : ip[kStartOfIpv4] == 169 && ip[kStartOfIpv4 + 1] == 254;
}

sockaddr_storage SocketAddress::raw() const {
  sockaddr_storage storage{};
  const sockaddr_in6 v6{AF_INET6, htons(port), 0, std::bit_cast<in6_addr>(ip), scope};
  const sockaddr_in v4{AF_INET, htons(port), {v6.sin6_addr.s6_addr32[3]}, {}};
  is_ipv6() ? std::memcpy(&storage, &v6, sizeof v6) : std::memcpy(&storage, &v4, sizeof v4);
  return storage;
}

std::string SocketAddress::host() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return inet_ntop(raw().ss_family, &ip[is_ipv6() ? 0 : kStartOfIpv4], text.data(), text.size());
}

std::string SocketAddress::text() const {
  return is_ipv6() ? fmt::format("[{}]:{}", host(), port) : fmt::format("{}:{}", host(), port);
}

std::optional<HostAndPort> HostAndPort::parse(std::string_view text) try {
  text = trim(text);
  const bool is_bracketed = text.starts_with('[');
  const std::size_t end = text.find(is_bracketed ? ']' : ':');
  if (is_bracketed && end == text.npos) return std::nullopt;
  const std::string_view host = text.substr(0, end).substr(is_bracketed ? 1 : 0);
  const std::string_view rest = text.substr(host.size() + (is_bracketed ? 2 : 0));
  if (host.empty() || (!rest.empty() && rest[0] != ':')) return std::nullopt;
  return {{std::string(host), rest.empty() ? 0 : parse_int(rest.substr(1), 1, 65535)}};
} catch (const Error&) {
  return std::nullopt;
}

HostAndPort::Found HostAndPort::resolve() const { return look_up_host(*this, 0); }

bool HostAndPort::is_numeric() const {
  return !look_up_host(*this, AI_NUMERICHOST).addresses.empty();
}

}  // namespace ringlet
