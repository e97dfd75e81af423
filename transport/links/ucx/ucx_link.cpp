#include "transport/links/ucx/ucx_link.hpp"

#include <fmt/format.h>

#include <cstring>

#include "base/descriptor.hpp"
#include "kernels/copy.hpp"

namespace ringlet {

/// Process ids are random, so they also keep out the messages of another job that had our port.
struct UcxLink::Envelope {
  ProcessId from;
  ProcessId to;
  Stamp stamp;
  Header header;
  std::uint16_t connection;
  std::uint16_t count;  // On that connection.
  Counts received;
};

/// All that must last until UCX is done with a message. It may outlive the link.
struct UcxLink::Send {
  Envelope envelope;
  std::shared_ptr<void> owner;
  std::shared_ptr<int> count;
  std::array<std::byte, kInlineBytes> small;
};

UcxLink::UcxLink(Network& network, ProcessId peer) : network_(network), peer_(peer) {
  network.links_[peer] = this;
}

UcxLink::~UcxLink() {
  network_.links_.erase(peer_);
  UcxLink::cancel();
}

// A flush would hang on a cut link.
void UcxLink::cancel() {
  for (ucp_ep_h endpoint : std::exchange(connections_, {})) {
    ucp_request_param_t param{};
    param.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
    param.flags = UCP_EP_CLOSE_FLAG_FORCE;
    void* request = ucx().ucp_ep_close_nbx(endpoint, &param);
    if (UCS_PTR_IS_PTR(request)) ucx().ucp_request_free(request);
  }
  down_.clear();
  delivered_ = sent_;
}

bool UcxLink::send(const Header& header, const Region& region, Stamp stamp) {
  // The peer can finish its init, and write to us, before we have its address.
  if (connections_.size() < wanted_ && down_.empty() && !address.empty()) connect();
  if (connections_.empty() || !down_.empty()) return false;

  const auto connection = static_cast<std::uint16_t>(choose());
  sent_[connection] += header.length > kInlineBytes ? 1 : 0;
  auto send = std::make_unique_for_overwrite<Send>();
  send->envelope = {network_.id_, peer_, stamp, header, connection, sent_[connection], received_};
  send->owner = region.owner;
  send->count = sends_;
  if (!region.owner) std::copy_n(region.data, header.length, send->small.data());
  ucp_request_param_t param{};
  param.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_CALLBACK |
                       UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_MEMORY_TYPE;
  param.flags = UCP_AM_SEND_FLAG_EAGER;
  param.memory_type = UCS_MEMORY_TYPE_HOST;
  param.user_data = send.get();
  // A send fails only with its endpoint, which reports that itself.
  param.cb.send = [](void* request, ucs_status_t /*status*/, void* finished) {
    delete static_cast<Send*>(finished);
    ucx().ucp_request_free(request);
  };
  void* request =
      ucx().ucp_am_send_nbx(connections_[connection], kMessageId, &send->envelope, sizeof(Envelope),
                            region.owner ? region.data : send->small.data(), header.length, &param);
  if (UCS_PTR_IS_ERR(request)) break_off(UCS_PTR_STATUS(request));
  if (UCS_PTR_IS_PTR(request)) std::ignore = send.release();
  return down_.empty();
}

// Connections that share a link get unequal parts of it. With equal turns, all would wait for the
// slowest. So a message takes the one with the fewest on their way.
std::size_t UcxLink::choose() const {
  const auto on_the_way = [&](std::size_t i) { return std::uint16_t(sent_[i] - delivered_[i]); };
  std::size_t best = 0;
  for (std::size_t i = 1; i < std::min(wanted_, connections_.size()); ++i) {
    if (on_the_way(i) < on_the_way(best)) best = i;
  }
  return best;
}

bool UcxLink::receive(Message& message) {
  if (arrived_.empty()) return false;
  message = std::move(arrived_.front());
  arrived_.pop_front();
  return true;
}

// Nothing may unwind through UCX. A message that is dropped whole is sent again.
ucs_status_t UcxLink::on_message(void* network, const void* header, std::size_t header_length,
                                 void* data, std::size_t length,
                                 const ucp_am_recv_param_t* param) try {
  Network& self = *static_cast<Network*>(network);
  Envelope envelope{};
  if (header_length != sizeof envelope) return UCS_OK;
  std::memcpy(&envelope, header, sizeof envelope);
  const auto found = self.links_.find(envelope.from);
  if (envelope.to != self.id_ || found == self.links_.end()) return UCS_OK;

  UcxLink& link = *found->second;
  link.received_[envelope.connection % kMostConnections] = envelope.count;
  for (int i = 0; i < kMostConnections; ++i) {
    if (static_cast<std::int16_t>(envelope.received[i] - link.delivered_[i]) > 0)
      link.delivered_[i] = envelope.received[i];
  }
  link.on_arrival();
  Message& message = link.arrived_.emplace_back();
  message.header = envelope.header;
  message.stamp = envelope.stamp;
  message.flaw = Flaw::damaged;
  if (length != envelope.header.length || length > kLongestRemoteMessage ||
      (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0) {
    return UCS_OK;
  }
  message.flaw = Flaw::no_memory;
  if (length > kInlineBytes) message.region = Region::from(self.buffers_, length);
  copy_bytes(static_cast<const std::byte*>(data), length,
             length > kInlineBytes ? message.region.data : message.small.data());
  message.flaw = Flaw::none;
  return UCS_OK;
} catch (const std::bad_alloc&) {
  return UCS_OK;
}

void UcxLink::connect() {
  // UCX aborts the process if it runs out while it connects or accepts.
  constexpr int kSpareDescriptors = 8;
  if (!has_spare_descriptors(kSpareDescriptors)) {
    if (connections_.empty()) down_ = kFewDescriptors;
    wanted_ = std::max<std::size_t>(connections_.size(), 1);
    return;
  }
  ucp_ep_params_t params{};
  params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER;
  params.address = reinterpret_cast<const ucp_address_t*>(address.data());
  params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
  params.err_handler.arg = this;
  params.err_handler.cb = [](void* link, ucp_ep_h /*endpoint*/, ucs_status_t status) {
    static_cast<UcxLink*>(link)->break_off(status);
  };
  connections_.reserve(wanted_);
  ucp_ep_h endpoint = nullptr;
  const ucs_status_t status = ucx().ucp_ep_create(network_.worker_.get(), &params, &endpoint);
  status == UCS_OK ? connections_.push_back(endpoint) : break_off(status);
}

void UcxLink::break_off(ucs_status_t status) {
  if (down_.empty()) down_ = fmt::format("UCX: {}", ucx().ucs_status_string(status));
}

}  // namespace ringlet
