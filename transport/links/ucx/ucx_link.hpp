#pragma once

#include <list>

#include "transport/links/ucx/library.hpp"
#include "transport/links/ucx/network.hpp"

namespace ringlet {

/// It takes messages at once. It connects when it first sends, and needs the address then.
class UcxLink final : public Link {
 public:
  static constexpr unsigned kMessageId = 0;

  UcxLink(Network& network, ProcessId peer);
  ~UcxLink() override;

  Region acquire(std::size_t bytes) override { return Region::from(network_.buffers_, bytes); }
  bool send(const Header& header, const Region& region, Stamp stamp) override;
  bool receive(Message& message) override;
  void cancel() override;
  LinkState poll() override {
    return {static_cast<std::size_t>(sends_.use_count() - 1), false, down_};
  }
  void spread_over(int connections) override { wanted_ = connections; }

  static ucs_status_t on_message(void* network, const void* header, std::size_t header_length,
                                 void* data, std::size_t length, const ucp_am_recv_param_t* param);

  std::string address;

 private:
  struct Envelope;
  struct Send;

  /// For each connection, a count of messages with more than inline bytes. It wraps round.
  using Counts = std::array<std::uint16_t, kMostConnections>;

  std::size_t choose() const;
  void connect();
  void break_off(ucs_status_t status);

  Network& network_;
  ProcessId peer_;
  std::vector<ucp_ep_h> connections_;
  std::size_t wanted_ = 1;
  std::shared_ptr<int> sends_ = std::make_shared<int>();  // Each send in UCX's hands shares it.
  Counts sent_{};
  Counts delivered_{};  // As the peer last said.
  Counts received_{};
  std::list<Message> arrived_;
  std::string down_;
};

}  // namespace ringlet
