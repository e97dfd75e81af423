// The real links of a process: shared memory within its host, and UCX and streams between hosts.
#pragma once

#include "base/hash.hpp"
#include "shm/loan.hpp"
#include "transport/links/fallback_link.hpp"
#include "transport/links/stream/control_stream.hpp"
#include "transport/links/tcp_sampler.hpp"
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
    if (is_closed) return false;
    const bool by_ucx = network && network->progress(thorough);
    return (streams && streams->progress()) || by_ucx;
  }
  bool arm() override {
    if (is_closed) return true;
    if (streams && !streams->arm()) return false;
    if (!network) return true;
    if (!network->arm()) return false;
    for (const auto& rail : network->rails()) switchboard.ring_on(rail->event_fd);
    return true;
  }
  void revoke_loans(std::uint64_t key) override {
    if (mailbox) ringlet::revoke_loans(mailbox->layout(), key);
  }
  void close() override {
    is_closed = true;
    switchboard.close();
    if (network) network->close();
    if (mailbox) mailbox->segment().unlink();
    Segment::reclaim();
  }
  std::unique_ptr<Stream> accept() override {
    auto connection = switchboard.take_control();
    if (!connection) return nullptr;
    return std::make_unique<ControlStream>(switchboard, std::move(connection));
  }
  void wait(Duration time) override { switchboard.wait(time); }
  std::unique_ptr<Stream> accept_doctor() override {
    auto connection = switchboard.take_doctor();
    if (!connection) return nullptr;
    return std::make_unique<ControlStream>(switchboard, std::move(connection));
  }
  std::string address() override { return switchboard.outer_address(); }
  void sample(double seconds_since_last) override { sampler_.sample(seconds_since_last); }
  std::vector<HostLink> take_samples() override {
    if (const auto hosts = switchboard.other_hosts(); !hosts.empty())
      sampler_.find_connections(hosts);
    return sampler_.take();
  }

  /// How data goes to a process on another host. It needs the data lock.
  std::string describe_path(ProcessId peer) {
    const auto lock = switchboard.lock();
    const auto path = switchboard.path(peer);
    const SocketAddress address = path->proven.value_or(Offer()).address;
    if (path->carrier == Path::Carrier::ucx)
      return fmt::format("UCX on {}, to {}", network->devices_to(peer), address.host());
    return fmt::format(
        "{}, {}", switchboard.key() != nullptr ? "TLS" : "TCP",
        path->can_be_called ? "to " + address.text() : "on connections from the other side");
  }

  /// For the child of a fork, which must not make its parent look alive.
  void disown() {
    if (mailbox) mailbox->segment().disown();
    Socket::disown_all();
  }

  const ProcessId id = process_in(random_id());
  const std::unique_ptr<Mailbox> mailbox = Mailbox::create(id);  ///< Null with no shared memory.
  Switchboard switchboard{id, bell()};
  std::unique_ptr<StreamLinks> streams;  ///< Null until some peer shares no memory.
  std::unique_ptr<Network> network;      ///< Null until some peer needs UCX.
  UcxRecord ucx_record;
  bool is_closed = false;

 private:
  Doorbell private_bell_{};
  TcpSampler sampler_;
};

}  // namespace ringlet
