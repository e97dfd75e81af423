#include "transport/links/tcp_sampler.hpp"

#include <linux/tcp.h>
#include <netinet/in.h>

#include <filesystem>

namespace ringlet {
namespace {

/// The socket's cookie, which unlike a descriptor is never reused. Zero if `fd` is no socket.
std::uint64_t cookie_of(int fd) {
  std::uint64_t cookie = 0;
  socklen_t length = sizeof cookie;
  getsockopt(fd, SOL_SOCKET, SO_COOKIE, &cookie, &length);
  return cookie;
}

}  // namespace

void TcpSampler::find_connections(const std::map<SocketAddress, ProcessId>& hosts) {
  std::erase_if(connections_,
                [](const auto& one) { return cookie_of(one.second.fd) != one.first; });
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc/self/fd", error), end;
       !error && entry != end; entry.increment(error)) {
    const int fd = std::stoi(entry->path().filename());
    sockaddr_storage raw{};
    socklen_t length = sizeof raw;
    if (getpeername(fd, reinterpret_cast<sockaddr*>(&raw), &length) != 0) continue;
    const auto address = SocketAddress::of(reinterpret_cast<sockaddr*>(&raw));
    const auto host = address ? hosts.find(address->at(0)) : hosts.end();
    if (host == hosts.end()) continue;
    connections_.try_emplace(cookie_of(fd), Watched{fd, host->first});
    links_[host->first].process = host->second;
  }
}

// The kernel's own busy time includes the wait for a delayed acknowledgement of one last packet,
// which makes a fast link with little to do look slow. So a backlog is three packets or more.
void TcpSampler::sample(double seconds_since_last) {
  std::map<SocketAddress, double> backlogs;
  for (auto& [cookie, connection] : connections_) {
    tcp_info info{};
    socklen_t length = sizeof info;
    if (getsockopt(connection.fd, IPPROTO_TCP, TCP_INFO, &info, &length) != 0 ||
        cookie_of(connection.fd) != cookie) {
      continue;
    }
    const TcpCounts totals{
        .bytes = static_cast<double>(info.tcpi_bytes_acked),
        .packets = static_cast<double>(info.tcpi_data_segs_out),
        .resent = static_cast<double>(info.tcpi_total_retrans) - info.tcpi_dsack_dups};
    const TcpCounts before = std::exchange(connection.totals, totals);
    HostLink& link = links_[connection.host];
    link.counts.bytes += totals.bytes - before.bytes;
    link.counts.packets += totals.packets - before.packets;
    link.counts.resent += totals.resent - before.resent;
    if (info.tcpi_unacked > 2 || info.tcpi_retransmits > 0)
      backlogs[connection.host] = seconds_since_last;
    const double round_trip = info.tcpi_min_rtt * 1e-6;
    if (link.round_trip == 0 || round_trip < link.round_trip) link.round_trip = round_trip;
  }
  for (const auto& [host, seconds] : backlogs) links_[host].counts.backlog += seconds;
}

std::vector<HostLink> TcpSampler::take() {
  std::vector<HostLink> taken;
  for (auto& [host, link] : links_) {
    link.counts.resent = std::max(link.counts.resent, 0.0);
    taken.push_back(std::exchange(link, {link.process}));
  }
  return taken;
}

}  // namespace ringlet
