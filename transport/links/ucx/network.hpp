// The process's UCX worker, and the links over it.
//
// Every message is one eager active message, between buffers of ours. UCX never holds a user's
// memory, so a call can be given up at any moment. Channels' credits bound what is in flight.
#pragma once

#include <chrono>
#include <list>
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
  /// The longest message. It fits one TCP segment of UCX, so it is never reassembled, and two of
  /// the kernel's offloaded packets at any usual MTU. Much longer ones overrun the sockets'
  /// buffers, and halve the rate.
  static constexpr std::size_t kMaxMessageBytes = std::size_t{120} << 10;

  /// `devices` is in UCX's syntax. Empty leaves the choice to UCX.
  Network(std::uint64_t id, const std::string& devices, BufferPool& buffers);
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  ~Network();

  const std::string& address() const { return address_; }
  /// The link takes messages at once. It connects when it first sends, and needs the address then.
  std::unique_ptr<Link> add_link(std::uint64_t peer);
  void set_address(std::uint64_t peer, std::string address);

  /// True if anything happened.
  bool progress();
  /// Makes event_fd readable at the next event. False if there is work to do first.
  bool arm();
  int event_fd() const { return event_fd_; }
  /// After this long TCP gives up a cut link, which looks like a death. It is 15 minutes by
  /// default.
  std::chrono::milliseconds patience() const { return patience_; }

 private:
  friend class UcxLink;
  void create_context(const std::string& devices);
  void create_worker();

  std::uint64_t id_;
  // UCX gives one status for a connection that was closed and for one that timed out, as they do
  // over RDMA and with TCP's keepalive.
  bool connections_time_out_;
  std::chrono::milliseconds patience_;
  BufferPool& buffers_;
  std::unique_ptr<ucp_context, void (*)(ucp_context*)> context_;
  std::unique_ptr<ucp_worker, void (*)(ucp_worker*)> worker_;
  std::string address_;
  int event_fd_ = -1;
  std::unordered_map<std::uint64_t, UcxLink*> links_;

  // The buffer that all links lend. Sends in flight share it.
  std::shared_ptr<Buffer> outgoing_;
  std::size_t outgoing_bytes_ = 0;
};

}  // namespace ringlet
