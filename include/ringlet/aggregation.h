// Aggregation for C. It mirrors <ringlet/aggregation.hpp>, which gives each function's contract.
//
//   ringlet_tensor w = {.name = "w", .data = x, .type = RINGLET_F32, .ndim = 1, .shape = &n};
//   ringlet_local_options options = {.local_steps = 20, .controls = RINGLET_CONTROLS_OPTION_2};
//   ringlet_local_steps_create(world, &w, 1, &options, &sync);
#pragma once

#include <ringlet/ringlet.h>

#ifdef __cplusplus
extern "C" {
#endif

/// An aggregator, or local steps. A function for the other kind is an invalid argument.
typedef struct ringlet_sync ringlet_sync;
typedef struct ringlet_balancer ringlet_balancer;

enum ringlet_sync_state {
  RINGLET_SYNC_IDLE,
  RINGLET_SYNC_COLLECTING,
  RINGLET_SYNC_AGGREGATING,
  RINGLET_SYNC_BROADCASTING,
  RINGLET_SYNC_FAILED
};
enum ringlet_mode {
  RINGLET_MODE_SYNCHRONOUS,
  RINGLET_MODE_BULK,
  RINGLET_MODE_ASYNCHRONOUS,
  RINGLET_MODE_ADAPTIVE
};
enum ringlet_exchange {
  RINGLET_EXCHANGE_ALLREDUCE,
  RINGLET_EXCHANGE_RING,
  RINGLET_EXCHANGE_ALL_GATHER,
  RINGLET_EXCHANGE_ALL_TO_ALL,
  RINGLET_EXCHANGE_REDUCE_BROADCAST
};
enum ringlet_fill { RINGLET_BUCKET_EMPTY, RINGLET_BUCKET_PARTIAL, RINGLET_BUCKET_FULL };
enum ringlet_controls {
  RINGLET_CONTROLS_OFF,
  RINGLET_CONTROLS_OPTION_1,
  RINGLET_CONTROLS_OPTION_2
};
enum ringlet_policy { RINGLET_POLICY_FIXED, RINGLET_POLICY_DYNAMIC, RINGLET_POLICY_ADAPTIVE };

typedef struct ringlet_tensor {
  const char* name;
  void* data;
  int type;  ///< A ringlet_type.
  size_t ndim;
  const size_t* shape;
  const ptrdiff_t* strides;  ///< In bytes. Null means packed, in row-major order.
  const char* codec;         ///< Null means the options' codec.
} ringlet_tensor;

// In both kinds of options, a field that is zero gets its default. A null pointer to the options
// gives all the defaults.

typedef struct ringlet_aggregator_options {
  bool sum;  ///< Instead of the average.
  int mode;  ///< A ringlet_mode.
  int staleness;
  int exchange;  ///< A ringlet_exchange.
  size_t bucket_bytes;
  bool agree;
  bool no_feedback;
  const char* codec;
  uint64_t seed;
  const char* name;
} ringlet_aggregator_options;

/// DiLoCo has an outer_lr of 0.7 and an outer_momentum of 0.9. SparseLoCo has a keep of 64.
typedef struct ringlet_local_options {
  int local_steps;
  int controls;  ///< A ringlet_controls.
  double outer_lr;
  double outer_momentum;
  uint64_t warmup_steps;
  uint64_t max_rounds;
  double participation;
  int fragments;
  int overlap;
  double blend;
  size_t part_bytes;
  bool no_feedback;
  const char* codec;
  uint64_t seed;
  const char* name;
  int keep;
  double error_decay;
} ringlet_local_options;

typedef struct ringlet_statistics {
  int state;  ///< A ringlet_sync_state.
  uint64_t rounds;
  uint64_t gradients;
  double mean_seconds;
  double waited_seconds;
  uint64_t bytes_sent;
  uint64_t bytes_received;
  const char* codec;  ///< What auto has chosen, or an empty text. It lasts as long as the process.
} ringlet_statistics;

/// Called for each array of the state. The array is valid until the visitor returns.
typedef void (*ringlet_array_visitor)(void* user, const ringlet_tensor* array);

// Any output pointer for a number or a flag may be null.

RINGLET_EXPORT ringlet_code ringlet_sync_join(ringlet_sync* sync,
                                              ringlet_communicator* communicator);
RINGLET_EXPORT ringlet_code ringlet_sync_save(ringlet_sync* sync, const char* path);
/// With a null path, this rank gets the others' state.
RINGLET_EXPORT ringlet_code ringlet_sync_load(ringlet_sync* sync, const char* path);
RINGLET_EXPORT void ringlet_sync_free(ringlet_sync* sync);

RINGLET_EXPORT ringlet_code ringlet_aggregator_set_weight(ringlet_sync* sync, double weight);
RINGLET_EXPORT ringlet_code ringlet_aggregator_submit(ringlet_sync* sync, const char* name);
RINGLET_EXPORT ringlet_code ringlet_aggregator_wait(ringlet_sync* sync, int* rounds);
RINGLET_EXPORT ringlet_code ringlet_aggregator_wait_for(ringlet_sync* sync, const char* name);
RINGLET_EXPORT ringlet_code ringlet_aggregator_drain(ringlet_sync* sync, int* rounds);
RINGLET_EXPORT ringlet_code ringlet_aggregator_rebuild(ringlet_sync* sync);
RINGLET_EXPORT ringlet_code ringlet_aggregator_staleness(ringlet_sync* sync, int* rounds);
RINGLET_EXPORT ringlet_code ringlet_aggregator_rounds(ringlet_sync* sync, uint64_t* rounds);
/// The bucket that a tensor is in. `fill` is a ringlet_fill.
RINGLET_EXPORT ringlet_code ringlet_aggregator_bucket_of(ringlet_sync* sync, const char* name,
                                                         int* id, size_t* bytes, int* fill);

RINGLET_EXPORT ringlet_code ringlet_local_steps_step(ringlet_sync* sync, double lr, bool* changed);
RINGLET_EXPORT ringlet_code ringlet_local_steps_synchronise(ringlet_sync* sync);
RINGLET_EXPORT ringlet_code ringlet_local_steps_progress(ringlet_sync* sync, uint64_t* rounds,
                                                         bool* takes_part, bool* finished);

RINGLET_EXPORT ringlet_code ringlet_balancer_create(ringlet_communicator* communicator,
                                                    size_t batch, int policy,
                                                    ringlet_balancer** balancer);
RINGLET_EXPORT ringlet_code ringlet_balancer_share(const ringlet_balancer* balancer, size_t* first,
                                                   size_t* count);
RINGLET_EXPORT ringlet_code ringlet_balancer_update(ringlet_balancer* balancer, double seconds);
RINGLET_EXPORT void ringlet_balancer_free(ringlet_balancer* balancer);

// The structs may grow at their ends. C programs use the inline functions that follow.

RINGLET_EXPORT ringlet_code ringlet_aggregator_create_sized(
    ringlet_communicator* communicator, const ringlet_tensor* gradients, size_t tensor_size,
    size_t count, const ringlet_aggregator_options* options, size_t options_size,
    ringlet_sync** sync);
RINGLET_EXPORT ringlet_code ringlet_local_steps_create_sized(
    ringlet_communicator* communicator, const ringlet_tensor* parameters, size_t tensor_size,
    size_t count, const ringlet_local_options* options, size_t options_size, ringlet_sync** sync);
RINGLET_EXPORT ringlet_code ringlet_sync_statistics_sized(const ringlet_sync* sync,
                                                          ringlet_statistics* statistics,
                                                          size_t statistics_size);
RINGLET_EXPORT ringlet_code ringlet_sync_arrays_sized(ringlet_sync* sync,
                                                      ringlet_array_visitor visit, void* user,
                                                      size_t tensor_size);
RINGLET_EXPORT ringlet_code ringlet_sync_restore_sized(ringlet_sync* sync,
                                                       const ringlet_tensor* arrays,
                                                       size_t tensor_size, size_t count);
RINGLET_EXPORT ringlet_code ringlet_aggregator_submit_tensor_sized(ringlet_sync* sync,
                                                                   const ringlet_tensor* gradient,
                                                                   size_t tensor_size);
RINGLET_EXPORT ringlet_code ringlet_local_steps_correct_sized(ringlet_sync* sync,
                                                              const ringlet_tensor* gradients,
                                                              size_t tensor_size, size_t count);
RINGLET_EXPORT ringlet_code ringlet_local_steps_set_control_sized(ringlet_sync* sync,
                                                                  const ringlet_tensor* gradients,
                                                                  size_t tensor_size, size_t count);

static inline ringlet_code ringlet_aggregator_create(ringlet_communicator* communicator,
                                                     const ringlet_tensor* gradients, size_t count,
                                                     const ringlet_aggregator_options* options,
                                                     ringlet_sync** sync) {
  return ringlet_aggregator_create_sized(communicator, gradients, sizeof *gradients, count, options,
                                         sizeof *options, sync);
}

static inline ringlet_code ringlet_local_steps_create(ringlet_communicator* communicator,
                                                      const ringlet_tensor* parameters,
                                                      size_t count,
                                                      const ringlet_local_options* options,
                                                      ringlet_sync** sync) {
  return ringlet_local_steps_create_sized(communicator, parameters, sizeof *parameters, count,
                                          options, sizeof *options, sync);
}

static inline ringlet_code ringlet_sync_statistics(const ringlet_sync* sync,
                                                   ringlet_statistics* statistics) {
  return ringlet_sync_statistics_sized(sync, statistics, sizeof *statistics);
}

static inline ringlet_code ringlet_sync_arrays(ringlet_sync* sync, ringlet_array_visitor visit,
                                               void* user) {
  return ringlet_sync_arrays_sized(sync, visit, user, sizeof(ringlet_tensor));
}

static inline ringlet_code ringlet_sync_restore(ringlet_sync* sync, const ringlet_tensor* arrays,
                                                size_t count) {
  return ringlet_sync_restore_sized(sync, arrays, sizeof *arrays, count);
}

/// As ringlet_aggregator_submit, for a gradient at a new address.
static inline ringlet_code ringlet_aggregator_submit_tensor(ringlet_sync* sync,
                                                            const ringlet_tensor* gradient) {
  return ringlet_aggregator_submit_tensor_sized(sync, gradient, sizeof *gradient);
}

static inline ringlet_code ringlet_local_steps_correct(ringlet_sync* sync,
                                                       const ringlet_tensor* gradients,
                                                       size_t count) {
  return ringlet_local_steps_correct_sized(sync, gradients, sizeof *gradients, count);
}

static inline ringlet_code ringlet_local_steps_set_control(ringlet_sync* sync,
                                                           const ringlet_tensor* gradients,
                                                           size_t count) {
  return ringlet_local_steps_set_control_sized(sync, gradients, sizeof *gradients, count);
}

#ifdef __cplusplus
}  // extern "C"
#endif
