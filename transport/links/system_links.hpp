// The real links of a process: shared memory within its host, and UCX and TCP between hosts.
#pragma once

#include "base/hash.hpp"
#include "shm/loan.hpp"
#include "transport/links/tcp_streams.hpp"
#include "transport/links/ucx/network.hpp"

namespace ringlet {

class SystemLinks final : public Links {
 public:
  SystemLinks() {
    if (!mailbox) return;
    mailbox->layout().pid = getpid();
    mailbox->layout().address_of_id = reinterpret_cast<std::uintptr_t>(&id);
  }

  Doorbell& bell() override { return mailbox ? mailbox->layout().bell : private_bell_; }
  bool progress(bool thorough) override {
    return network && !is_closed && network->progress(thorough);
  }
  bool arm() override {
    if (!network || is_closed) return true;
    if (!network->arm()) return false;
    for (const auto& rail : network->rails()) streams.ring_on(rail->event_fd);
    return true;
  }
  void revoke_loans(std::uint64_t key) override {
    if (mailbox) ringlet::revoke_loans(mailbox->layout(), key);
  }
  void close() override {
    is_closed = true;
    streams.stop_ringing();
    if (network) network->close();
    if (mailbox) mailbox->segment().unlink();
    Segment::reclaim();
  }
  std::unique_ptr<Stream> accept() override { return streams.accept(); }
  void wait(Duration time) override { streams.wait(time); }

  /// For the child of a fork, which must not make its parent look alive.
  void disown() {
    if (mailbox) mailbox->segment().disown();
    streams.disown();
  }

  const ProcessId id = random_id();
  const std::unique_ptr<Mailbox> mailbox = Mailbox::create(id);  ///< Null with no shared memory.
  TcpStreams streams{bell()};
  std::unique_ptr<Network> network;              ///< Null until some peer needs it.
  std::vector<SocketAddress> control_addresses;  ///< Empty until then.
  bool is_closed = false;

 private:
  Doorbell private_bell_{};
};

}  // namespace ringlet
