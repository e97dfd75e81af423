// UCX is opened at run time, and only when needed: merely loading it changes the process.
#pragma once

#include <ucp/api/ucp.h>

#include <string>

namespace ringlet {

#define RINGLET_UCX_FUNCTIONS(F)    \
  F(ucp_am_recv_data_nbx)           \
  F(ucp_am_send_nbx)                \
  F(ucp_cleanup)                    \
  F(ucp_config_modify)              \
  F(ucp_config_read)                \
  F(ucp_config_release)             \
  F(ucp_ep_close_nbx)               \
  F(ucp_ep_create)                  \
  F(ucp_ep_print_info)              \
  F(ucp_get_version)                \
  F(ucp_get_version_string)         \
  F(ucp_init_version)               \
  F(ucp_request_free)               \
  F(ucp_worker_arm)                 \
  F(ucp_worker_create)              \
  F(ucp_worker_destroy)             \
  F(ucp_worker_get_address)         \
  F(ucp_worker_get_efd)             \
  F(ucp_worker_progress)            \
  F(ucp_worker_release_address)     \
  F(ucp_worker_set_am_recv_handler) \
  F(ucs_status_string)

struct Ucx {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a member's name.
#define RINGLET_DECLARE(name) decltype(&::name) name = nullptr;
  RINGLET_UCX_FUNCTIONS(RINGLET_DECLARE)
#undef RINGLET_DECLARE
};

/// Whether the loaded UCX is older than 1.`minor`.
bool ucx_is_before(unsigned minor);

/// Loads UCX if it can, and else warns once.
bool has_ucx();

/// Loads UCX on first use, for good. Throws if it is missing or too old.
const Ucx& ucx();

}  // namespace ringlet
