// The process's UCX workers, and the links over them.
//
// Every message is one UCX active message. UCX has no flow control for unexpected messages, so the
// channels' credits bound what is in flight. UCX reports neither a stopped peer nor a cut link, and
// a peer's orderly exit looks like its death. So the control path, not UCX, decides who is lost.
// These notes on UCX cover versions 1.13 to 1.22.
#pragma once

#include <chrono>
#include <list>
#include <map>
#include <string>
#include <unordered_map>

#include "transport/link.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier): UCX's own names, to keep its headers out of ours.
struct ucp_context;
struct ucp_ep;
struct ucp_worker;
// NOLINTEND(bugprone-reserved-identifier)

namespace ringlet {

class Network;
class UcxLink;

/// A UCX worker on some devices. UCX sends all of a connection's messages through one of them, so
/// each NIC that is to be used beside another needs a rail of its own.
struct Rail {
  /// `devices` is in UCX's syntax. Empty leaves the choice to UCX, as does zero for the port.
  Rail(Network& network, const std::string& devices, int port);

  Network& network;
  std::string devices;
  bool takes_short_messages = false;
  std::unique_ptr<ucp_context, void (*)(ucp_context*)> context;
  std::unique_ptr<ucp_worker, void (*)(ucp_worker*)> worker;
  std::string address;
  int event_fd = -1;
};

class Network {
 public:
  Network(ProcessId id, BufferPool& buffers) : id_(id), buffers_(buffers) {}
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;

  /// Returns a rail for each list of devices, reusing those that exist. Short messages take the
  /// first.
  std::vector<Rail*> open_rails(const std::vector<std::string>& lists,
                                const std::function<int()>& free_port);
  bool has_link(ProcessId peer) const { return links_.contains(peer); }
  std::string devices_to(ProcessId peer) const;
  /// Pairs our rails with the addresses of the peer's.
  void set_addresses(ProcessId peer, std::vector<Rail*> rails, std::vector<std::string> addresses);

  /// See Links::progress.
  bool progress(bool thorough);
  /// Makes a rail's event_fd readable at its next event. False if there is work to do first.
  bool arm();
  /// Ends all connections, and UCX's thread, which must not outlast its library's destructors. The
  /// links then take no message.
  void close();
  const std::vector<std::unique_ptr<Rail>>& rails() const { return rails_; }

 private:
  friend class UcxLink;
  using Clock = std::chrono::steady_clock;

  /// Closes an endpoint, now or once it has drained. One that drains holds no memory of ours.
  void retire(ucp_ep* endpoint, bool drains);
  void close_retired(Clock::time_point now);

  ProcessId id_;
  BufferPool& buffers_;
  std::vector<std::unique_ptr<Rail>> rails_;
  std::unordered_map<ProcessId, UcxLink*> links_;
  std::map<ucp_ep*, Clock::time_point> retired_;  // With the time to close each.
  std::uint64_t idle_polls_ = 0;  // Since a rail that takes no short messages had work.
};

}  // namespace ringlet
