// The C interface: running, starting and preparing calls.
#include "bindings/c/call.hpp"
#include "bindings/c/errors.hpp"

using namespace ringlet;
using namespace ringlet::c;

namespace {

/// Passes the converted calls to `use`: one alone, which allocates nothing, or else a span.
template <class Use>
auto with_calls(const Communicator& communicator, const ringlet_call* calls, std::size_t call_size,
                std::size_t count, const Use& use) {
  if (count > 0) required(calls, "list of calls");
  if (count == 1) return use(to_call(communicator, read_sized(calls, call_size)));
  std::vector<Call> converted;
  converted.reserve(count);
  for (std::size_t i = 0; i < count; ++i) {
    converted.push_back(to_call(communicator, read_sized(calls, call_size, i)));
  }
  return use(std::span<const Call>(converted));
}

Callback to_callback(ringlet_callback callback, void* user) {
  if (callback == nullptr) return {};
  return [=](const Error* error) { callback(user, error ? remember(*error) : RINGLET_OK); };
}

void report(const Status& status, ringlet_status* place) {
  if (place != nullptr) *place = {status.source, status.tag, status.bytes};
}

template <class Start>
void hand_out_or_detach(ringlet_request** request, const Start& start) {
  if (request == nullptr) return start().detach();
  hand_out(request, start);
}

}  // namespace

ringlet_code ringlet_run_sized(ringlet_communicator* communicator, const ringlet_call* calls,
                               size_t call_size, size_t count, ringlet_status* status) {
  return guarded([&] {
    with_calls(unwrap(communicator), calls, call_size, count,
               [&](const auto& converted) { report(communicator->value.run(converted), status); });
  });
}

ringlet_code ringlet_allreduce(ringlet_communicator* communicator, const void* input, void* output,
                               size_t count, int type, int op) {
  return guarded(
      [&] { unwrap(communicator).run(allreduce(input, output, count, to_type(type), to_op(op))); });
}

ringlet_code ringlet_start_sized(ringlet_communicator* communicator, const ringlet_call* calls,
                                 size_t call_size, size_t count, ringlet_callback callback,
                                 void* user, ringlet_request** request) {
  return guarded([&] {
    hand_out_or_detach(request, [&] {
      return with_calls(unwrap(communicator), calls, call_size, count, [&](const auto& converted) {
        return communicator->value.start(converted, to_callback(callback, user));
      });
    });
  });
}

ringlet_code ringlet_prepare_sized(ringlet_communicator* communicator, const ringlet_call* calls,
                                   size_t call_size, size_t count,
                                   ringlet_persistent** persistent) {
  return guarded([&] {
    hand_out(persistent, [&] {
      return with_calls(unwrap(communicator), calls, call_size, count, [&](const auto& converted) {
        return communicator->value.prepare(converted);
      });
    });
  });
}

ringlet_code ringlet_persistent_run(ringlet_persistent* persistent, ringlet_status* status) {
  return guarded([&] { report(unwrap(persistent).run(), status); });
}

ringlet_code ringlet_persistent_start(ringlet_persistent* persistent, ringlet_callback callback,
                                      void* user, ringlet_request** request) {
  return guarded([&] {
    hand_out_or_detach(request,
                       [&] { return unwrap(persistent).start(to_callback(callback, user)); });
  });
}

ringlet_code ringlet_wait(ringlet_request* request, ringlet_status* status) {
  return guarded([&] { report(unwrap(request).wait(), status); });
}

ringlet_code ringlet_test(ringlet_request* request, bool* ended) {
  return guarded([&] {
    Request& calls = unwrap(request);
    *required(ended, "place for the answer") = true;  // Calls that fail have ended too.
    *ended = calls.wait_for({});
  });
}

void ringlet_request_free(ringlet_request* request) { delete request; }
void ringlet_persistent_free(ringlet_persistent* persistent) { delete persistent; }
