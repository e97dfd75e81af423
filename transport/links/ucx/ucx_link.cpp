#include "transport/links/ucx/ucx_link.hpp"

#include <fmt/format.h>

#include <cstring>

#include "kernels/copy.hpp"

namespace ringlet {

/// Process ids are random, so they also keep out the messages of another job that had our port.
struct UcxLink::Envelope {
  std::uint64_t from;
  std::uint64_t to;
  std::uint64_t number;  // UCX promises no order, and over several rails it keeps none.
  Header header;
};

/// All that must last until UCX is done with a message.
struct UcxLink::Send {
  Envelope envelope;
  std::shared_ptr<Buffer> payload;
  std::shared_ptr<InFlight> in_flight;
};

UcxLink::UcxLink(Network& network, std::uint64_t peer) : network_(network), peer_(peer) {
  network.links_[peer] = this;
}

UcxLink::~UcxLink() {
  network_.links_.erase(peer_);
  if (endpoint_ == nullptr) return;
  // A flush would hang on a cut link. Communicators have already made sure of their data.
  ucp_request_param_t param{};
  param.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
  param.flags = UCP_EP_CLOSE_FLAG_FORCE;
  void* request = ucx().ucp_ep_close_nbx(endpoint_, &param);
  if (UCS_PTR_IS_PTR(request)) ucx().ucp_request_free(request);
}

std::byte* UcxLink::reserve(std::size_t bytes) {
  if (endpoint_ == nullptr && broken_.empty()) connect();
  if (endpoint_ == nullptr || !broken_.empty()) return nullptr;
  if (network_.outgoing_.use_count() != 1 || network_.outgoing_bytes_ < bytes) {
    network_.outgoing_ = std::make_shared<Buffer>(network_.buffers_.take(bytes));
    network_.outgoing_bytes_ = bytes;
  }
  return network_.outgoing_->get();
}

void UcxLink::commit(const Header& header) {
  auto send = std::make_unique<Send>(
      Send{{network_.id_, peer_, sent_++, header}, network_.outgoing_, in_flight_});
  ucp_request_param_t param{};
  param.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_CALLBACK |
                       UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_MEMORY_TYPE;
  param.flags = UCP_AM_SEND_FLAG_EAGER;
  param.memory_type = UCS_MEMORY_TYPE_HOST;
  param.user_data = send.get();
  // A send fails only with its endpoint, which reports that itself.
  param.cb.send = [](void* request, ucs_status_t status, void* finished) {
    const std::unique_ptr<Send> done(static_cast<Send*>(finished));
    done->in_flight->numbers.erase(done->envelope.number);
    done->in_flight->any_went_out |= status == UCS_OK;
    ucx().ucp_request_free(request);
  };
  void* request = ucx().ucp_am_send_nbx(endpoint_, kMessageId, &send->envelope, sizeof(Envelope),
                                        send->payload->get(), header.length, &param);
  if (UCS_PTR_IS_ERR(request)) return break_off(UCS_PTR_STATUS(request));
  in_flight_->any_went_out |= request == nullptr;
  if (request != nullptr) in_flight_->numbers.insert(send.release()->envelope.number);
}

Arrival UcxLink::front() {
  if (arrived_.empty()) return {};
  return {&arrived_.front().header, arrived_.front().data};
}

Message UcxLink::take() {
  Message message = std::move(arrived_.front());
  arrived_.pop_front();
  return message;
}

ucs_status_t UcxLink::on_message(void* network, const void* header, std::size_t header_length,
                                 void* data, std::size_t length, const ucp_am_recv_param_t* param) {
  Network& self = *static_cast<Network*>(network);
  Envelope envelope{};
  if (header_length != sizeof envelope) return UCS_OK;
  std::memcpy(&envelope, header, sizeof envelope);
  const auto found = self.links_.find(envelope.from);
  if (envelope.to != self.id_ || found == self.links_.end()) return UCS_OK;

  UcxLink& link = *found->second;
  if (envelope.number < link.received_ || length != envelope.header.length ||
      length > Network::kMaxMessageBytes || (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0) {
    link.broken_ = "sent a damaged message";
    return UCS_OK;
  }
  try {
    Buffer buffer = self.buffers_.take(length);
    std::byte* bytes = buffer.get();
    copy_bytes(static_cast<const std::byte*>(data), length, bytes);
    link.file(envelope.number, {envelope.header, bytes, std::move(buffer)});
  } catch (const std::bad_alloc&) {  // It must not unwind through UCX.
    link.broken_ = "sent a message for which this rank has no memory (see RINGLET_MEMORY)";
  }
  return UCS_OK;
}

void UcxLink::file(std::uint64_t number, Message message) {
  if (number != received_) return void(early_.emplace(number, std::move(message)));
  arrived_.push_back(std::move(message));
  while (auto next = early_.extract(++received_)) arrived_.push_back(std::move(next.mapped()));
}

void UcxLink::connect() {
  ucp_ep_params_t params{};
  params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER;
  params.address = reinterpret_cast<const ucp_address_t*>(address.data());
  params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
  params.err_handler.arg = this;
  params.err_handler.cb = [](void* link, ucp_ep_h /*endpoint*/, ucs_status_t status) {
    static_cast<UcxLink*>(link)->break_off(status);
  };
  // The peer can finish its init, and write to us, before we have its address.
  if (address.empty()) return;
  const ucs_status_t status = ucx().ucp_ep_create(network_.worker_.get(), &params, &endpoint_);
  if (status != UCS_OK) break_off(status);
}

void UcxLink::break_off(ucs_status_t status) {
  if (!broken_.empty()) return;
  closed_ =
      in_flight_->any_went_out && !network_.connections_time_out_ && status != UCS_ERR_NO_MEMORY;
  broken_ =
      fmt::format("died, left or cannot be reached (UCX: {})", ucx().ucs_status_string(status));
}

}  // namespace ringlet
