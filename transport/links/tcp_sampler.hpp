// Asks the kernel how the process's TCP connections to other hosts fare. UCX does not show its
// sockets, so this looks at all of the process's. Only the ticker uses it.
#pragma once

#include <map>

#include "transport/links.hpp"
#include "transport/links/stream/address.hpp"

namespace ringlet {

class TcpSampler {
 public:
  /// Looks for new connections to these addresses, each of which stands for a process there.
  void find_connections(const std::map<SocketAddress, ProcessId>& hosts);
  void sample(double seconds_since_last);
  /// What has been sent since the last time.
  std::vector<HostLink> take();

 private:
  struct Watched {
    int fd;
    SocketAddress host;
    TcpCounts totals = {};
  };

  std::map<std::uint64_t, Watched> connections_;  // By the kernel's cookie.
  std::map<SocketAddress, HostLink> links_;
};

}  // namespace ringlet
