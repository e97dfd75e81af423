#include "transport/links/ucx/network.hpp"

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/log.hpp"
#include "base/settings.hpp"
#include "transport/links/ucx/library.hpp"
#include "transport/links/ucx/ucx_link.hpp"

namespace ringlet {
namespace {

void check(ucs_status_t status, std::string_view action) {
  if (status != UCS_OK) {
    fail(ErrorCode::startup, "UCX could not {}: {}. RINGLET_LOG=info shows its own messages",
         action, ucx().ucs_status_string(status));
  }
}

void set(ucp_config_t* config, const std::string& key, const std::string& value) {
  check(ucx().ucp_config_modify(config, key.c_str(), value.c_str()), "set " + key);
}

// A user's own UCX_* setting wins over each of these.
void tune(ucp_config_t* config, std::string_view devices, int port) {
  // Before 1.17, a key with its transport's prefix is accepted and ignored.
  const std::string tcp = ucx_is_before(17) ? "" : "TCP_";

  // UCX's shared memory cannot report a dead peer, and would fill /dev/shm for nothing. We give it
  // no GPU's memory. Soft-RoCE reports the end of a reliable connection twice, which crashes UCX.
  const bool avoids_rc = devices.find("rxe") != std::string_view::npos;
  if (!environment("UCX_TLS"))
    set(config, "TLS", avoids_rc ? "^sm,cuda,rocm,rc_verbs" : "^sm,cuda,rocm");
  // These keep UCX from introducing endpoints to each other; see Connection::takes_all_at_once.
  if (!environment("UCX_RESOLVE_REMOTE_EP_ID")) set(config, "RESOLVE_REMOTE_EP_ID", "off");
  if (!environment("UCX_RNDV_THRESH")) set(config, "RNDV_THRESH", "inf");
  // A blocking connect to a host that is cut off takes many seconds.
  if (!environment("UCX_TCP_CONN_NB")) set(config, tcp + "CONN_NB", "y");
  // On a cut link, TCP keepalive would end an idle connection for nothing.
  if (!environment("UCX_TCP_KEEPIDLE")) set(config, tcp + "KEEPIDLE", "inf");
  // Given a range of ports, UCX would begin at a random one, so it gets a single port.
  if (port != 0 && !environment("UCX_TCP_PORT_RANGE"))
    set(config, tcp + "PORT_RANGE", std::to_string(port));
  if (!environment("UCX_TCP_TX_SEG_SIZE") && !environment("UCX_TCP_RX_SEG_SIZE")) {
    const std::string segment = std::to_string(kLongestRemoteMessage + 256);
    set(config, tcp + "TX_SEG_SIZE", segment);
    set(config, tcp + "RX_SEG_SIZE", segment);
  }
}

ucp_context_h create_context(const std::string& devices, int port) {
  ucp_config_t* config = nullptr;
  check(ucx().ucp_config_read(nullptr, nullptr, &config), "read its settings");
  const std::unique_ptr<ucp_config_t, void (*)(ucp_config_t*)> owner(config,
                                                                     ucx().ucp_config_release);
  tune(config, devices, port);
  if (!devices.empty()) set(config, "NET_DEVICES", devices);

  ucp_params_t params{};
  params.field_mask = UCP_PARAM_FIELD_FEATURES;
  params.features = UCP_FEATURE_AM | UCP_FEATURE_WAKEUP;
  ucp_context_h context = nullptr;
  check(ucx().ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, &params, config, &context),
        fmt::format("start on the devices '{}' (see RINGLET_INTERFACE)", devices));
  return context;
}

ucp_worker_h create_worker(ucp_context_h context) {
  ucp_worker_params_t params{};
  params.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
  params.thread_mode = UCS_THREAD_MODE_SERIALIZED;
  ucp_worker_h worker = nullptr;
  check(ucx().ucp_worker_create(context, &params, &worker), "create a worker");
  return worker;
}

// A flush would hang on a cut link.
void close_by_force(ucp_ep_h endpoint) {
  ucp_request_param_t param{};
  param.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
  param.flags = UCP_EP_CLOSE_FLAG_FORCE;
  void* request = ucx().ucp_ep_close_nbx(endpoint, &param);
  if (UCS_PTR_IS_PTR(request)) ucx().ucp_request_free(request);
}

}  // namespace

Rail::Rail(Network& network, const std::string& devices, int port)
    : network(network),
      devices(devices),
      context(create_context(devices, port), ucx().ucp_cleanup),
      worker(create_worker(context.get()), ucx().ucp_worker_destroy) {
  ucp_am_handler_param_t handler{};
  handler.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                       UCP_AM_HANDLER_PARAM_FIELD_ARG | UCP_AM_HANDLER_PARAM_FIELD_FLAGS;
  handler.flags = UCP_AM_FLAG_WHOLE_MSG;
  handler.id = UcxLink::kMessageId;
  handler.cb = UcxLink::on_message;
  handler.arg = this;
  check(ucx().ucp_worker_set_am_recv_handler(worker.get(), &handler), "set a message handler");
  check(ucx().ucp_worker_get_efd(worker.get(), &event_fd), "give an event descriptor");

  ucp_address_t* bytes = nullptr;
  std::size_t length = 0;
  check(ucx().ucp_worker_get_address(worker.get(), &bytes, &length), "give its address");
  address.assign(reinterpret_cast<const char*>(bytes), length);
  ucx().ucp_worker_release_address(worker.get(), bytes);
}

std::vector<Rail*> Network::open_rails(const std::vector<std::string>& lists,
                                       const std::function<int()>& free_port) {
  int port = free_port();
  const auto rail_on = [&](const std::string& devices) {
    const auto found = std::ranges::find(rails_, devices, &Rail::devices);
    if (found != rails_.end()) return found->get();
    if (!has_spare_descriptors(16)) fail(ErrorCode::startup, "{}", kFewDescriptors);
    return rails_.emplace_back(std::make_unique<Rail>(*this, devices, port)).get();
  };
  std::vector<Rail*> rails = {rail_on(lists.front())};
  rails[0]->takes_short_messages = true;
  // The further rails have a device each, so they can share one port.
  if (lists.size() > 1) port = free_port();
  constexpr std::size_t kRoomForRail = 64;  // UCX aborts if it runs out of descriptors.
  try {
    for (std::size_t i = 1; i < lists.size() && has_spare_descriptors(kRoomForRail); ++i)
      rails.push_back(rail_on(lists[i]));
  } catch (const Error& error) {
    log(LogLevel::info, "not every NIC is used: {}", error.what());
  }
  return rails;
}

std::string Network::devices_to(ProcessId peer) const {
  const std::string& devices = links_.at(peer)->rails.at(0)->devices;
  return devices.empty() ? environment("UCX_NET_DEVICES").value_or("") : devices;
}

void Network::set_addresses(ProcessId peer, std::vector<Rail*> rails,
                            std::vector<std::string> addresses) {
  if (!has_link(peer)) return;
  links_[peer]->rails = std::move(rails);
  links_[peer]->addresses = std::move(addresses);
}

// A poll is a system call, so further rails that have long been idle are seldom polled.
bool Network::progress(bool thorough) {
  constexpr std::uint64_t kLongIdle = 1024, kSeldom = 16;
  const bool polls_all = ++idle_polls_ <= kLongIdle || idle_polls_ % kSeldom == 0 || thorough;
  bool any = false;
  for (const auto& rail : rails_) {
    if (!rail->takes_short_messages && !polls_all) continue;
    if (ucx().ucp_worker_progress(rail->worker.get()) == 0) continue;
    if (!rail->takes_short_messages) idle_polls_ = 0;
    any = true;
  }
  if (thorough && !retired_.empty()) close_retired(Clock::now());
  return any;
}

// If we close a TCP endpoint that has bytes left to write, and the peer closes its end too,
// UCX 1.13 may use it after freeing it. Nothing tells when those bytes have left. But TCP gives up
// on a cut link within this time, and the endpoint then fails, as it does when the peer ends.
void Network::retire(ucp_ep_h endpoint, bool drains) {
  constexpr std::chrono::minutes kTimeToDrain{20};
  if (!drains) return close_by_force(endpoint);
  retired_.emplace(endpoint, Clock::now() + kTimeToDrain);
}

void Network::close_retired(Clock::time_point now) {
  std::erase_if(retired_, [&](const auto& entry) {
    if (entry.second <= now) close_by_force(entry.first);
    return entry.second <= now;
  });
}

void Network::close() {
  for (const auto& [peer, link] : links_) {
    link->cancel();
    link->addresses.clear();
  }
  close_retired(Clock::time_point::max());
  rails_.clear();
}

bool Network::arm() {
  return std::ranges::none_of(rails_, [](const auto& rail) {
    return ucx().ucp_worker_arm(rail->worker.get()) == UCS_ERR_BUSY;
  });
}

}  // namespace ringlet
