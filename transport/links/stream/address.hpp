// IP addresses, and the names that stand for them.
#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace ringlet {

/// An IPv4 or IPv6 address, and a TCP port.
struct SocketAddress {
  /// None if it is of another family.
  static std::optional<SocketAddress> of(const sockaddr* raw);
  static SocketAddress ipv4(std::array<std::uint8_t, 4> bytes);
  static SocketAddress loopback() { return ipv4({127, 0, 0, 1}); }

  auto operator<=>(const SocketAddress&) const = default;
  bool is_ipv6() const;
  bool is_loopback() const;
  bool is_link_local() const;
  SocketAddress at(std::uint32_t other_port) const { return {ip, scope, other_port}; }
  sockaddr_storage raw() const;
  std::string host() const;
  /// Such as "10.0.0.1:29500" or "[fd00::1]:29500".
  std::string text() const;

  std::array<std::uint8_t, 16> ip{};  ///< IPv4 is mapped, as in ::ffff:10.0.0.1.
  std::uint32_t scope = 0;
  std::uint32_t port = 0;
};

struct HostAndPort {
  struct Found {
    std::vector<SocketAddress> addresses;
    std::string problem;  ///< Why there is none.
  };

  /// "10.0.0.1:29500", "[fd00::1]:29500" or "node0:29500". Without a port it gives zero. None if
  /// the text is no such thing.
  static std::optional<HostAndPort> parse(std::string_view text);
  /// It may wait for a name server.
  Found resolve() const;
  bool is_numeric() const;

  std::string host;
  int port = 0;
};

}  // namespace ringlet
