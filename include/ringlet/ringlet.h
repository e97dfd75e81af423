// Ringlet for C. It mirrors <ringlet/ringlet.hpp>, which gives each operation's contract.
//
//   ringlet_communicator* world;
//   ringlet_init(NULL, &world);
//   ringlet_call call = {.collective = RINGLET_ALLREDUCE, .input = x, .output = x, .count = n,
//                        .type = RINGLET_F32, .op = RINGLET_AVERAGE};
//   if (ringlet_run(world, &call, 1, NULL) != RINGLET_OK) puts(ringlet_last_error());
//
// Meshes and shardings have no C interface.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RINGLET_EXPORT __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/// After RINGLET_ERROR_INVALID_ARGUMENT nothing has happened. Other errors fail the communicator.
typedef enum ringlet_code {
  RINGLET_OK,
  RINGLET_ERROR_INVALID_ARGUMENT,
  RINGLET_ERROR_STARTUP,
  RINGLET_ERROR_MISMATCH,
  RINGLET_ERROR_PEER_LOST,
  RINGLET_ERROR_TIMEOUT,
  RINGLET_ERROR_ABORTED,
  RINGLET_ERROR_SYSTEM,
  RINGLET_ERROR_OUTCOME_UNKNOWN
} ringlet_code;

enum ringlet_type {
  RINGLET_BYTE,
  RINGLET_BOOL,
  RINGLET_I8,
  RINGLET_U8,
  RINGLET_I16,
  RINGLET_U16,
  RINGLET_I32,
  RINGLET_U32,
  RINGLET_I64,
  RINGLET_U64,
  RINGLET_F16,
  RINGLET_BF16,
  RINGLET_F32,
  RINGLET_F64,
  RINGLET_C64,
  RINGLET_C128
};

enum ringlet_op {
  RINGLET_SUM,
  RINGLET_PRODUCT,
  RINGLET_MIN,
  RINGLET_MAX,
  RINGLET_AVERAGE,
  RINGLET_SCALED_SUM,
  RINGLET_LOGICAL_AND,
  RINGLET_LOGICAL_OR,
  RINGLET_LOGICAL_XOR,
  RINGLET_BIT_AND,
  RINGLET_BIT_OR,
  RINGLET_BIT_XOR
};

enum ringlet_collective {
  RINGLET_BARRIER,
  RINGLET_ALLREDUCE,
  RINGLET_REDUCE,
  RINGLET_BROADCAST,
  RINGLET_ALL_GATHER,
  RINGLET_ALL_GATHER_V,
  RINGLET_REDUCE_SCATTER,
  RINGLET_REDUCE_SCATTER_V,
  RINGLET_ALL_TO_ALL,
  RINGLET_ALL_TO_ALL_V,
  RINGLET_GATHER,
  RINGLET_GATHER_V,
  RINGLET_SCATTER,
  RINGLET_SCATTER_V,
  RINGLET_PERMUTE,
  RINGLET_SEND,
  RINGLET_RECEIVE
};

enum ringlet_log_level { RINGLET_LOG_WARNING = 1, RINGLET_LOG_INFO, RINGLET_LOG_DEBUG };

enum { RINGLET_ANY_SOURCE = -1, RINGLET_ANY_TAG = -1, RINGLET_NOBODY = -1, RINGLET_NO_LIMIT = -1 };

typedef struct ringlet_communicator ringlet_communicator;
typedef struct ringlet_request ringlet_request;
typedef struct ringlet_persistent ringlet_persistent;
typedef struct ringlet_feedback ringlet_feedback;

/// An entry for each rank, in elements. Null offsets mean packed in rank order.
typedef struct ringlet_layout {
  const size_t* counts;
  const size_t* offsets;
} ringlet_layout;

/// One operation; <ringlet/call.hpp> says which fields each takes. Leave the others zero.
typedef struct ringlet_call {
  int collective;  ///< A ringlet_collective.
  const void* input;
  void* output;
  size_t count;
  int type;  ///< A ringlet_type.
  int op;    ///< A ringlet_op.
  /// The factor of RINGLET_SCALED_SUM. It has no default: zero multiplies by zero.
  double scale;
  int root;  ///< For send and receive, the other rank.
  int64_t tag;
  ringlet_layout input_layout;
  ringlet_layout output_layout;
  const int* destinations;  ///< An entry for each rank.
  const char* algorithm;    ///< Null picks the cheapest.
  const char* codec;        ///< Null is none. See <ringlet/codec.h>.
  ringlet_feedback* feedback;
  uint64_t seed;
} ringlet_call;

enum ringlet_sums { RINGLET_SUMS_FASTEST, RINGLET_SUMS_INVARIANT };

/// A zero field selects its default. A null pointer to the options selects all defaults.
typedef struct ringlet_options {
  const char* name;
  int64_t timeout_ms;       ///< May be RINGLET_NO_LIMIT.
  int64_t peer_timeout_ms;  ///< May be RINGLET_NO_LIMIT.
  /// Called periodically by a thread that waits. A result other than 0 aborts the communicator.
  int (*while_waiting)(void* user);
  void* user;
  int64_t sums;  ///< A ringlet_sums.
} ringlet_options;

/// The message that a receive matched. Every function that fills one also accepts null.
typedef struct ringlet_status {
  int source;
  int64_t tag;
  size_t bytes;
} ringlet_status;

/// Runs once, on the progress thread. On failure, ringlet_last_error works inside it.
typedef void (*ringlet_callback)(void* user, ringlet_code code);
typedef void (*ringlet_log_sink)(void* user, int level, const char* line);

/// These hooks return 0 on success. The get hook blocks until its key is set, and its value must
/// stay valid until the next call of a hook.
typedef int (*ringlet_all_gather_hook)(void* user, const void* mine, void* all, size_t bytes);
typedef int (*ringlet_set_hook)(void* user, const char* key, const void* value, size_t bytes);
typedef int (*ringlet_get_hook)(void* user, const char* key, const void** value, size_t* bytes);

/// The message of this thread's latest failure. It stays valid until the thread's next failure.
RINGLET_EXPORT const char* ringlet_last_error(void);
/// Points `*ranks` to the ranks at fault in that failure, up to 256, and returns their number.
RINGLET_EXPORT size_t ringlet_last_error_ranks(const int** ranks);

/// Buffers that ranks on the same host read in place.
RINGLET_EXPORT ringlet_code ringlet_allocate(size_t bytes, void** buffer);
RINGLET_EXPORT void ringlet_deallocate(void* buffer);
/// Frees idle staging memory. `held` gets the bytes still held, and may be null.
RINGLET_EXPORT ringlet_code ringlet_trim_memory(size_t* held);

RINGLET_EXPORT const char* ringlet_version(void);
/// A null sink restores stderr.
RINGLET_EXPORT ringlet_code ringlet_set_log_sink(ringlet_log_sink sink, void* user);

RINGLET_EXPORT ringlet_code ringlet_rank(const ringlet_communicator* communicator, int* rank);
RINGLET_EXPORT ringlet_code ringlet_size(const ringlet_communicator* communicator, int* size);
RINGLET_EXPORT ringlet_code ringlet_host_of(const ringlet_communicator* communicator, int rank,
                                            int* host);

/// A function that makes a handle sets it to null on failure. ringlet_split also does so for a
/// negative colour.
RINGLET_EXPORT ringlet_code ringlet_split(ringlet_communicator* communicator, int colour, int key,
                                          ringlet_communicator** part);
RINGLET_EXPORT ringlet_code ringlet_duplicate(ringlet_communicator* communicator,
                                              ringlet_communicator** copy);
RINGLET_EXPORT ringlet_code ringlet_subset(ringlet_communicator* communicator, const int* members,
                                           size_t count, uint64_t tag, ringlet_communicator** part);
/// Fills `ranks`, which has an entry for each rank.
RINGLET_EXPORT ringlet_code ringlet_parent_ranks(const ringlet_communicator* communicator,
                                                 int* ranks);

/// These two also work on a failed communicator. The caller must still free that communicator.
RINGLET_EXPORT ringlet_code ringlet_agree(ringlet_communicator* communicator, bool yes,
                                          bool* verdict);
RINGLET_EXPORT ringlet_code ringlet_shrink(ringlet_communicator* communicator,
                                           ringlet_communicator** survivors);
RINGLET_EXPORT ringlet_code ringlet_abort(ringlet_communicator* communicator, const char* reason);
/// Waits for the other ranks, and frees the handle even if it reports a failure.
RINGLET_EXPORT ringlet_code ringlet_close(ringlet_communicator* communicator);

/// Short for ringlet_run with one allreduce. It takes no scale, so use ringlet_run for
/// RINGLET_SCALED_SUM.
RINGLET_EXPORT ringlet_code ringlet_allreduce(ringlet_communicator* communicator, const void* input,
                                              void* output, size_t count, int type, int op);

/// Neither function frees the request; call ringlet_request_free afterwards.
RINGLET_EXPORT ringlet_code ringlet_wait(ringlet_request* request, ringlet_status* status);
RINGLET_EXPORT ringlet_code ringlet_test(ringlet_request* request, bool* ended);

RINGLET_EXPORT ringlet_code ringlet_persistent_run(ringlet_persistent* persistent,
                                                   ringlet_status* status);
/// The callback and `request` may be null, as in ringlet_start.
RINGLET_EXPORT ringlet_code ringlet_persistent_start(ringlet_persistent* persistent,
                                                     ringlet_callback callback, void* user,
                                                     ringlet_request** request);

/// These do what the C++ destructors do, and ignore null.
RINGLET_EXPORT void ringlet_communicator_free(ringlet_communicator* communicator);
RINGLET_EXPORT void ringlet_request_free(ringlet_request* request);
RINGLET_EXPORT void ringlet_persistent_free(ringlet_persistent* persistent);

// ringlet_call and ringlet_options may gain fields at their ends, so the functions named _sized
// take the size that the caller was compiled with. That size is also the stride of a list. C
// programs use the inline functions that follow; a binding for another language calls these
// directly.
//
// Fields that an older program lacks count as zero. A newer program's larger struct is accepted if
// its further fields are zero. A struct that is passed without a size never grows.

RINGLET_EXPORT ringlet_code ringlet_init_sized(const ringlet_options* options, size_t options_size,
                                               ringlet_communicator** world);
RINGLET_EXPORT ringlet_code ringlet_init_rendezvous_sized(int rank, int size,
                                                          const char* rendezvous,
                                                          const ringlet_options* options,
                                                          size_t options_size,
                                                          ringlet_communicator** world);
RINGLET_EXPORT ringlet_code ringlet_init_all_gather_sized(
    int rank, int size, ringlet_all_gather_hook all_gather, void* user,
    const ringlet_options* options, size_t options_size, ringlet_communicator** world);
RINGLET_EXPORT ringlet_code ringlet_init_store_sized(int rank, int size, ringlet_set_hook set,
                                                     ringlet_get_hook get, void* user,
                                                     const ringlet_options* options,
                                                     size_t options_size,
                                                     ringlet_communicator** world);
RINGLET_EXPORT ringlet_code ringlet_run_sized(ringlet_communicator* communicator,
                                              const ringlet_call* calls, size_t call_size,
                                              size_t count, ringlet_status* status);
RINGLET_EXPORT ringlet_code ringlet_start_sized(ringlet_communicator* communicator,
                                                const ringlet_call* calls, size_t call_size,
                                                size_t count, ringlet_callback callback, void* user,
                                                ringlet_request** request);
RINGLET_EXPORT ringlet_code ringlet_prepare_sized(ringlet_communicator* communicator,
                                                  const ringlet_call* calls, size_t call_size,
                                                  size_t count, ringlet_persistent** persistent);

/// Joins the job through RINGLET_RENDEZVOUS if it is set, or else through the launcher. With
/// neither, the process is a job of one rank.
static inline ringlet_code ringlet_init(const ringlet_options* options,
                                        ringlet_communicator** world) {
  return ringlet_init_sized(options, sizeof *options, world);
}

/// Joins the ranks that name the same "host:port", where rank 0 listens.
static inline ringlet_code ringlet_init_rendezvous(int rank, int size, const char* rendezvous,
                                                   const ringlet_options* options,
                                                   ringlet_communicator** world) {
  return ringlet_init_rendezvous_sized(rank, size, rendezvous, options, sizeof *options, world);
}

static inline ringlet_code ringlet_init_all_gather(int rank, int size,
                                                   ringlet_all_gather_hook all_gather, void* user,
                                                   const ringlet_options* options,
                                                   ringlet_communicator** world) {
  return ringlet_init_all_gather_sized(rank, size, all_gather, user, options, sizeof *options,
                                       world);
}

static inline ringlet_code ringlet_init_store(int rank, int size, ringlet_set_hook set,
                                              ringlet_get_hook get, void* user,
                                              const ringlet_options* options,
                                              ringlet_communicator** world) {
  return ringlet_init_store_sized(rank, size, set, get, user, options, sizeof *options, world);
}

/// Runs `count` calls as one, and blocks until this rank's part is done.
static inline ringlet_code ringlet_run(ringlet_communicator* communicator,
                                       const ringlet_call* calls, size_t count,
                                       ringlet_status* status) {
  return ringlet_run_sized(communicator, calls, sizeof *calls, count, status);
}

/// Returns at once. The callback may be null. With a null `request`, the calls run on detached.
static inline ringlet_code ringlet_start(ringlet_communicator* communicator,
                                         const ringlet_call* calls, size_t count,
                                         ringlet_callback callback, void* user,
                                         ringlet_request** request) {
  return ringlet_start_sized(communicator, calls, sizeof *calls, count, callback, user, request);
}

static inline ringlet_code ringlet_prepare(ringlet_communicator* communicator,
                                           const ringlet_call* calls, size_t count,
                                           ringlet_persistent** persistent) {
  return ringlet_prepare_sized(communicator, calls, sizeof *calls, count, persistent);
}

#ifdef __cplusplus
}  // extern "C"
#endif
