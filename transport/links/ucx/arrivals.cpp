// How a link takes in messages. Nothing may unwind through UCX, and a message that is dropped whole
// is sent again.
#include <cstring>

#include "kernels/copy.hpp"
#include "transport/links/ucx/ucx_link.hpp"

namespace ringlet {

/// A message whose bytes RDMA is fetching. It may outlive the link.
struct UcxLink::Read {
  void finish(ucs_status_t status) {
    const auto found = network.links_.find(peer);
    if (found == network.links_.end()) return;
    UcxLink& link = *found->second;
    link.being_read_.erase(message.front().stamp.number);
    if (is_in_place) message.front().region.owner = {};
    if (status == UCS_OK) link.arrived_.splice(link.arrived_.end(), message);
  }

  Network& network;
  ProcessId peer;
  std::list<Message> message;  // One. It can be handed over without allocating.
  bool is_in_place;            // In the caller's memory.
};

bool UcxLink::receive(Message& message) {
  if (arrived_.empty()) return false;
  message = std::move(arrived_.front());
  arrived_.pop_front();
  return true;
}

ucs_status_t UcxLink::on_message(void* its_rail, const void* header, std::size_t header_length,
                                 void* data, std::size_t length,
                                 const ucp_am_recv_param_t* param) try {
  Rail& rail = *static_cast<Rail*>(its_rail);
  Envelope envelope{};
  if (header_length != sizeof envelope) return UCS_OK;
  std::memcpy(&envelope, header, sizeof envelope);
  const auto found = rail.network.links_.find(envelope.from);
  if (envelope.to != id_towards(rail.network.id_, envelope.from) ||
      found == rail.network.links_.end())
    return UCS_OK;
  UcxLink& link = *found->second;
  link.note_counts(envelope);
  if (link.being_read_.contains(envelope.stamp.number)) return UCS_OK;

  // We can stop a read only on a reliable connection of our own, by closing it. Any other read goes
  // to the pool instead of the caller's memory.
  const bool is_read = (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0;
  const auto carries_it = [&](const Connection& connection) {
    return connection.is_rdma && connection.endpoint == param->reply_ep;
  };
  Region place = link.on_arrival(envelope.header, envelope.stamp);
  if (is_read && std::ranges::none_of(link.connections_, carries_it)) place = {};

  std::list<Message> one(1);
  Message& message = one.front();
  message.header = envelope.header;
  message.stamp = envelope.stamp;
  if (length != envelope.header.length || length > kLongestRemoteMessage ||
      (is_read && length <= kInlineBytes)) {
    message.flaw = Flaw::damaged;
  } else if (place.data != nullptr) {
    message.region = is_read ? place : Region{place.data};
  } else if (length > kInlineBytes) {
    try {
      message.region = link.acquire(length);
    } catch (const OutOfMemory&) {
      message.flaw = Flaw::no_memory;
    }
  }
  if (message.flaw == Flaw::none && is_read)
    return link.read(rail, std::move(one), data, place.data != nullptr);
  if (message.flaw == Flaw::none)
    copy_bytes(static_cast<const std::byte*>(data), length, const_cast<std::byte*>(message.data()));
  link.arrived_.splice(link.arrived_.end(), one);
  return UCS_OK;
} catch (const std::bad_alloc&) {
  return UCS_OK;
}

void UcxLink::note_counts(const Envelope& envelope) {
  const auto raise = [](std::uint16_t& count, std::uint16_t to) {
    if (static_cast<std::int16_t>(to - count) > 0) count = to;
  };
  raise(received_[envelope.connection % kMostConnections], envelope.count);
  for (std::size_t i = 0; i < connections_.size(); ++i) {
    raise(delivered_[i], envelope.received[i]);
    Connection& connection = connections_[i];
    connection.is_in_use |=
        connection.has_greeted && !connection.has_failed && delivered_[i] == sent_[i];
  }
}

ucs_status_t UcxLink::read(Rail& rail, std::list<Message> message, void* description,
                           bool is_in_place) {
  auto read = std::make_unique<Read>(Read{network_, peer_, std::move(message), is_in_place});
  const Message& wanted = read->message.front();
  being_read_.insert(wanted.stamp.number);
  ucp_request_param_t param{};
  param.op_attr_mask =
      UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_MEMORY_TYPE;
  param.memory_type = UCS_MEMORY_TYPE_HOST;
  param.user_data = read.get();
  param.cb.recv_am = [](void* request, ucs_status_t status, std::size_t /*length*/, void* done) {
    std::unique_ptr<Read>(static_cast<Read*>(done))->finish(status);
    ucx().ucp_request_free(request);
  };
  void* request = ucx().ucp_am_recv_data_nbx(rail.worker.get(), description, wanted.region.data,
                                             wanted.header.length, &param);
  UCS_PTR_IS_PTR(request) ? void(read.release()) : read->finish(UCS_PTR_STATUS(request));
  return UCS_INPROGRESS;
}

}  // namespace ringlet
