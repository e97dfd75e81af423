// The process's UCX worker, and the links over it.
//
// Every message is one eager active message, between buffers of ours. UCX never holds a user's
// memory, so a call can be ended at any moment. Channels' credits bound what is in flight.
#pragma once

#include <string>
#include <unordered_map>

#include "transport/link.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier): UCX's own names, to keep its headers out of ours.
struct ucp_context;
struct ucp_worker;
// NOLINTEND(bugprone-reserved-identifier)

namespace ringlet {

class UcxLink;

class Network {
 public:
  /// `devices` is in UCX's syntax. Empty leaves the choice to UCX.
  Network(ProcessId id, const std::string& devices, BufferPool& buffers);
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  ~Network();

  const std::string& address() const { return address_; }
  void set_address(ProcessId peer, std::string address);

  /// True if anything happened.
  bool progress();
  /// Makes event_fd readable at the next event. False if there is work to do first.
  bool arm();
  int event_fd() const { return event_fd_; }

 private:
  friend class UcxLink;
  void create_context(const std::string& devices);
  void create_worker();

  ProcessId id_;
  BufferPool& buffers_;
  std::unique_ptr<ucp_context, void (*)(ucp_context*)> context_;
  std::unique_ptr<ucp_worker, void (*)(ucp_worker*)> worker_;
  std::string address_;
  int event_fd_ = -1;
  std::unordered_map<ProcessId, UcxLink*> links_;
};

}  // namespace ringlet
