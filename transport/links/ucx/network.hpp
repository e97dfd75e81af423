// The process's UCX workers, and the links over them.
//
// Every message is one active message. Channels' credits bound what is in flight.
#pragma once

#include <list>
#include <string>
#include <unordered_map>

#include "transport/link.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier): UCX's own names, to keep its headers out of ours.
struct ucp_context;
struct ucp_worker;
// NOLINTEND(bugprone-reserved-identifier)

namespace ringlet {

class Network;
class UcxLink;

/// A UCX worker on some devices. UCX sends all of a connection's messages through one of them, so
/// each NIC that is to be used beside another needs a rail of its own.
struct Rail {
  /// `devices` is in UCX's syntax. Empty leaves the choice to UCX.
  Rail(Network& network, const std::string& devices);

  Network& network;
  std::unique_ptr<ucp_context, void (*)(ucp_context*)> context;
  std::unique_ptr<ucp_worker, void (*)(ucp_worker*)> worker;
  std::string address;
  int event_fd = -1;
};

class Network {
 public:
  /// It makes a rail for each list of devices. Short messages take the first.
  Network(ProcessId id, const std::vector<std::string>& rails, BufferPool& buffers);
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  ~Network();

  std::vector<std::string> addresses() const;
  void set_addresses(ProcessId peer, std::vector<std::string> addresses);

  /// As Links's.
  bool progress(bool thorough);
  /// Makes a rail's event_fd readable at its next event. False if there is work to do first.
  bool arm();
  /// Ends all connections, and UCX's thread, which must not outlast its library's destructors. The
  /// links then take no message.
  void close();
  const std::vector<std::unique_ptr<Rail>>& rails() const { return rails_; }

 private:
  friend class UcxLink;

  ProcessId id_;
  BufferPool& buffers_;
  std::vector<std::unique_ptr<Rail>> rails_;
  std::unordered_map<ProcessId, UcxLink*> links_;
  std::uint64_t idle_polls_ = 0;  // Since a rail other than the first had work.
};

}  // namespace ringlet
