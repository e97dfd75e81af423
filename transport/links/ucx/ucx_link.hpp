#pragma once

#include <set>

#include "transport/links/ucx/library.hpp"
#include "transport/links/ucx/network.hpp"

namespace ringlet {

/// A link over UCX. It connects at its first send, and needs the peer's addresses by then. After
/// its first megabyte, it adds a connection on each further NIC that both hosts have.
///
/// Over TCP a message is sent eagerly, and is copied through UCX's segment. Over a reliable RDMA
/// connection (`rc`), the receiver reads a message of 32 kB or more from the sender's memory, and
/// UCX caches the registrations.
class UcxLink final : public Link {
 public:
  static constexpr unsigned kMessageId = 0;

  UcxLink(Network& network, ProcessId peer);
  ~UcxLink() override;

  Region acquire(std::size_t bytes) override { return Region::from(network_.buffers_, bytes); }
  bool send(const Header& header, const Region& region, Stamp stamp) override;
  bool receive(Message& message) override;
  void cancel() override;
  LinkState poll() override { return {sends_.others(), false, down_}; }
  void spread_over(int connections) override { spread_ = connections; }

  static ucs_status_t on_message(void* rail, const void* header, std::size_t header_length,
                                 void* data, std::size_t length, const ucp_am_recv_param_t* param);

  std::vector<Rail*> rails;
  std::vector<std::string> addresses;  ///< Of the peer's rails.

 private:
  /// For each connection, a count of its greeting and its messages of more than inline bytes. It
  /// wraps round.
  using Counts = std::array<std::uint16_t, kMostConnections>;

  /// Process ids are random, so they also keep out the messages of another job that had our port.
  struct Envelope {
    ProcessId from;
    ProcessId to;
    Stamp stamp;
    Header header;
    std::uint16_t connection;
    std::uint16_t count;  // On that connection.
    Counts received;
  };
  struct Connection {
    ucp_ep_h endpoint = nullptr;
    bool is_rdma = false;  ///< Its reads end when either side closes it.
    /// The connection takes a message at once or not at all, and the flow queues the rest. Before
    /// UCX 1.16, a TCP message that UCX queues starts a handshake between the endpoints, and the
    /// peer aborts if its answer cannot be delivered.
    bool takes_all_at_once = false;
    bool has_greeted = false;
    bool has_failed = false;
    /// An added connection carries no data until the peer has confirmed its greeting, so a dead NIC
    /// costs nothing. The first connection is in use from the start.
    bool is_in_use = false;
  };
  struct Send;
  struct Read;

  std::size_t shared_nics() const;
  void connect();
  static Connection examine(ucp_ep_h endpoint);
  /// False if the connection has no room, or has broken.
  bool transmit(std::size_t index, const Header& header, const Region& region, Stamp stamp);
  void break_off(ucp_ep_h endpoint, ucs_status_t status);
  void note_counts(const Envelope& envelope);
  ucs_status_t read(Rail& rail, std::list<Message> message, void* description, bool is_in_place);

  Network& network_;
  ProcessId peer_;
  std::vector<Connection> connections_;
  std::size_t spread_ = 1;
  std::size_t most_connections_ = kMostConnections;
  std::uint64_t bytes_sent_ = 0;
  Share sends_ = Share::of();  // Each send in UCX's hands shares it.
  // These outlive the connections, since the peer cannot tell when one is replaced.
  Counts sent_{};
  Counts delivered_{};  // As the peer last said.
  Counts received_{};
  std::list<Message> arrived_;
  std::set<std::uint64_t> being_read_;  // By number. A second copy of one of these is dropped.
  std::string down_;
};

}  // namespace ringlet
