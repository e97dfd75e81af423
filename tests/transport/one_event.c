// To be preloaded. A real RDMA device reports once that a queue pair has ended. Soft-RoCE does so
// again and again, which crashes UCX, so this drops the repeats.
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>

int ibv_get_async_event(struct ibv_context* context, struct ibv_async_event* event) {
  static bool has_ended[1 << 16];
  void* verbs = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NOLOAD);
  __typeof__(ibv_get_async_event)* get = dlsym(verbs, "ibv_get_async_event");
  __typeof__(ibv_ack_async_event)* acknowledge = dlsym(verbs, "ibv_ack_async_event");
  const int status = get(context, event);
  if (status != 0 || event->event_type != IBV_EVENT_QP_LAST_WQE_REACHED) return status;
  bool* known = &has_ended[event->element.qp->qp_num % sizeof has_ended];
  if (!*known) {
    *known = true;
    return 0;
  }
  acknowledge(event);
  errno = EAGAIN;
  return -1;
}
