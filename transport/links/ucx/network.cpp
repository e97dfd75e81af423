#include "transport/links/ucx/network.hpp"

#include "base/error.hpp"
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
void tune(ucp_config_t* config) {
  unsigned major = 0;
  unsigned minor = 0;
  unsigned patch = 0;
  ucx().ucp_get_version(&major, &minor, &patch);
  // Before 1.17, a key with its transport's prefix is accepted and ignored.
  const std::string tcp = major == 1 && minor < 17 ? "" : "TCP_";

  // UCX's shared memory cannot report a dead peer, and would fill /dev/shm for nothing.
  if (!environment("UCX_TLS")) set(config, "TLS", "^sm");
  // A blocking connect to a host that is cut off takes many seconds.
  if (!environment("UCX_TCP_CONN_NB")) set(config, tcp + "CONN_NB", "y");
  // Over a cut link it would end an idle connection for nothing.
  if (!environment("UCX_TCP_KEEPIDLE")) set(config, tcp + "KEEPIDLE", "inf");
  if (!environment("UCX_TCP_TX_SEG_SIZE") && !environment("UCX_TCP_RX_SEG_SIZE")) {
    const std::string segment = std::to_string(kLongestRemoteMessage + 256);
    set(config, tcp + "TX_SEG_SIZE", segment);
    set(config, tcp + "RX_SEG_SIZE", segment);
  }
}

}  // namespace

Network::Network(ProcessId id, const std::string& devices, BufferPool& buffers)
    : id_(id),
      buffers_(buffers),
      context_(nullptr, ucx().ucp_cleanup),
      worker_(nullptr, ucx().ucp_worker_destroy) {
  create_context(devices);
  create_worker();
}

Network::~Network() = default;

void Network::create_context(const std::string& devices) {
  ucp_config_t* config = nullptr;
  check(ucx().ucp_config_read(nullptr, nullptr, &config), "read its settings");
  const std::unique_ptr<ucp_config_t, void (*)(ucp_config_t*)> owner(config,
                                                                     ucx().ucp_config_release);
  tune(config);
  if (!devices.empty()) set(config, "NET_DEVICES", devices);

  ucp_params_t params{};
  params.field_mask = UCP_PARAM_FIELD_FEATURES;
  params.features = UCP_FEATURE_AM | UCP_FEATURE_WAKEUP;
  ucp_context_h context = nullptr;
  check(ucx().ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, &params, config, &context),
        fmt::format("start on the devices '{}' (see RINGLET_INTERFACE)", devices));
  context_.reset(context);
}

void Network::create_worker() {
  ucp_worker_params_t params{};
  params.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
  params.thread_mode = UCS_THREAD_MODE_SERIALIZED;
  ucp_worker_h worker = nullptr;
  check(ucx().ucp_worker_create(context_.get(), &params, &worker), "create a worker");
  worker_.reset(worker);

  ucp_am_handler_param_t handler{};
  handler.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                       UCP_AM_HANDLER_PARAM_FIELD_ARG | UCP_AM_HANDLER_PARAM_FIELD_FLAGS;
  handler.flags = UCP_AM_FLAG_WHOLE_MSG;
  handler.id = UcxLink::kMessageId;
  handler.cb = UcxLink::on_message;
  handler.arg = this;
  check(ucx().ucp_worker_set_am_recv_handler(worker, &handler), "set a message handler");
  check(ucx().ucp_worker_get_efd(worker, &event_fd_), "give an event descriptor");

  ucp_address_t* address = nullptr;
  std::size_t length = 0;
  check(ucx().ucp_worker_get_address(worker, &address, &length), "give its address");
  address_.assign(reinterpret_cast<const char*>(address), length);
  ucx().ucp_worker_release_address(worker, address);
}

void Network::set_address(ProcessId peer, std::string address) {
  if (const auto link = links_.find(peer); link != links_.end())
    link->second->address = std::move(address);
}

bool Network::progress() { return ucx().ucp_worker_progress(worker_.get()) != 0; }

bool Network::arm() { return ucx().ucp_worker_arm(worker_.get()) != UCS_ERR_BUSY; }

}  // namespace ringlet
