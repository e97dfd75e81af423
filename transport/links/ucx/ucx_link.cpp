// A link's connections, and its sending. Its receiving is in arrivals.cpp.
#include "transport/links/ucx/ucx_link.hpp"

#include <fmt/format.h>

#include <cstring>

#include "base/descriptor.hpp"
#include "base/settings.hpp"

namespace ringlet {
namespace {

constexpr std::size_t kShortestRead = std::size_t{32} << 10;
constexpr std::uint64_t kBytesForMoreNics = std::uint64_t{1} << 20;

}  // namespace

/// All that must last until UCX is done with a message. It may outlive the link.
struct UcxLink::Send {
  Envelope envelope;
  Share owner;
  Share count;
  std::array<std::byte, kInlineBytes> small = {};
};

UcxLink::UcxLink(Network& network, ProcessId peer) : network_(network), peer_(peer) {
  network.links_[peer] = this;
}

UcxLink::~UcxLink() {
  network_.links_.erase(peer_);
  UcxLink::cancel();
}

void UcxLink::cancel() {
  for (const Connection& connection : std::exchange(connections_, {})) {
    if (connection.endpoint == nullptr) continue;
    network_.retire(connection.endpoint, connection.takes_all_at_once && !connection.has_failed);
  }
  down_.clear();
  delivered_ = sent_;
  most_connections_ = kMostConnections;
}

bool UcxLink::send(const Header& header, const Region& region, Stamp stamp) {
  if (addresses.empty()) return false;
  const std::size_t wanted = spread_ + (bytes_sent_ < kBytesForMoreNics ? 0 : shared_nics());
  if (connections_.size() < std::min(wanted, most_connections_) && down_.empty()) connect();
  // Connections that share a physical link get unequal shares of it. With round robin, all would
  // wait for the slowest. So a message takes the connection with the fewest messages in flight.
  std::array<std::pair<std::uint16_t, std::size_t>, kMostConnections> choices;
  std::size_t count = 0;
  for (std::size_t i = 0; i < std::min(wanted, connections_.size()); ++i) {
    Connection& connection = connections_[i];
    if (connection.is_in_use) {
      choices[count++] = {sent_[i] - delivered_[i], i};
    } else if (!connection.has_greeted && !connection.has_failed) {
      connection.has_greeted = transmit(i, {.kind = Kind::credit}, {}, {});
    }
  }
  for (std::span left(choices.data(), count); !left.empty() && down_.empty();
       left = left.subspan(1)) {
    std::iter_swap(left.begin(), std::ranges::min_element(left));
    if (transmit(left[0].second, header, region, stamp)) return true;
  }
  return false;
}

bool UcxLink::transmit(std::size_t index, const Header& header, const Region& region, Stamp stamp) {
  const Connection& connection = connections_[index];
  const bool counts = header.length > kInlineBytes || !connection.is_in_use;
  Envelope envelope{id_towards(network_.id_, peer_),
                    peer_,
                    stamp,
                    header,
                    static_cast<std::uint16_t>(index),
                    static_cast<std::uint16_t>(sent_[index] + (counts ? 1 : 0)),
                    received_};
  ucp_request_param_t param{};
  param.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_MEMORY_TYPE;
  param.flags = connection.is_rdma && header.length >= kShortestRead
                    ? UCP_AM_SEND_FLAG_RNDV | UCP_AM_SEND_FLAG_REPLY
                    : UCP_AM_SEND_FLAG_EAGER;
  param.memory_type = UCS_MEMORY_TYPE_HOST;
  std::unique_ptr<Send> kept;
  if (connection.takes_all_at_once) {
    param.op_attr_mask |= UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL;
  } else {
    kept = std::make_unique<Send>(
        Send{envelope, region.owner, connection.is_in_use ? sends_ : Share()});
    if (!region.owner) std::copy_n(region.data, header.length, kept->small.data());
    param.op_attr_mask |= UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
    param.user_data = kept.get();
    // A send fails only with its endpoint, which reports that itself.
    param.cb.send = [](void* request, ucs_status_t /*status*/, void* finished) {
      delete static_cast<Send*>(finished);
      ucx().ucp_request_free(request);
    };
  }
  void* request = ucx().ucp_am_send_nbx(
      connection.endpoint, kMessageId, kept ? &kept->envelope : &envelope, sizeof envelope,
      kept && !region.owner ? kept->small.data() : region.data, header.length, &param);
  if (UCS_PTR_IS_ERR(request)) {
    const ucs_status_t status = UCS_PTR_STATUS(request);
    if (status != UCS_ERR_NO_RESOURCE) break_off(connection.endpoint, status);
    return false;
  }
  if (request != nullptr) std::ignore = kept.release();
  sent_[index] = envelope.count;
  bytes_sent_ += header.length;
  return true;
}

/// How many NICs have a rail of their own at both ends.
std::size_t UcxLink::shared_nics() const { return std::min(addresses.size(), rails.size()) - 1; }

void UcxLink::connect() {
  // UCX aborts the process if it runs out of descriptors while it connects or accepts.
  constexpr int kSpareDescriptors = 8;
  const std::size_t index = connections_.size();
  if (!has_spare_descriptors(kSpareDescriptors)) {
    if (index == 0) down_ = kFewDescriptors;
    most_connections_ = index;
    return;
  }
  const std::size_t rail = index == 0 || shared_nics() == 0 ? 0 : 1 + (index - 1) % shared_nics();
  ucp_ep_params_t params{};
  params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER;
  params.address = reinterpret_cast<const ucp_address_t*>(addresses[rail].data());
  params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
  params.err_handler.arg = &network_;
  params.err_handler.cb = [](void* its_network, ucp_ep_h endpoint, ucs_status_t status) {
    Network& network = *static_cast<Network*>(its_network);
    if (network.retired_.contains(endpoint)) network.retired_[endpoint] = {};
    for (const auto& [peer, link] : network.links_) link->break_off(endpoint, status);
  };
  connections_.reserve(kMostConnections);
  ucp_ep_h endpoint = nullptr;
  const ucs_status_t status = ucx().ucp_ep_create(rails[rail]->worker.get(), &params, &endpoint);
  connections_.push_back(status == UCS_OK ? examine(endpoint) : Connection());
  connections_.back().is_in_use = index == 0;
  if (status != UCS_OK) break_off(nullptr, status);
}

// UCX 1.13 tells of an endpoint's transports and protocols only in print.
UcxLink::Connection UcxLink::examine(ucp_ep_h endpoint) {
  static const bool has_rdma = access("/dev/infiniband", F_OK) == 0;
  // With a GPU transport, old UCX may refuse forever a message that it claims to take at once.
  static const bool is_old = ucx_is_before(16) && environment("UCX_TLS").value_or("tcp") == "tcp";
  std::array<char, 8192> text{};
  if (FILE* stream = has_rdma || is_old ? fmemopen(text.data(), text.size() - 1, "w") : nullptr) {
    ucx().ucp_ep_print_info(endpoint, stream);
    fclose(stream);
  }
  const auto has = [&](const char* word) { return strstr(text.data(), word) != nullptr; };
  constexpr std::string_view kShort = "am_send: 0..<egr/short>..";
  const char* limit = strstr(text.data(), kShort.data());
  // With RDMA's other transports, a read might go on after the memory was taken back.
  return {.endpoint = endpoint,
          .is_rdma = has(":rc_") && !has(":dc_") && !has(":srd"),
          .takes_all_at_once = is_old && limit != nullptr &&
                               std::strtoul(limit + kShort.size(), nullptr, 10) >
                                   kLongestRemoteMessage + sizeof(Envelope)};
}

void UcxLink::break_off(ucp_ep_h endpoint, ucs_status_t status) {
  for (Connection& connection : connections_) {
    if (connection.endpoint != endpoint) continue;
    connection.has_failed = true;
    if (connection.is_in_use && down_.empty())
      down_ = fmt::format("UCX: {}", ucx().ucs_status_string(status));
  }
}

}  // namespace ringlet
