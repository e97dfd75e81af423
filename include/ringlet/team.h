// Teams for C. It mirrors <ringlet/team.hpp>, which gives each function's contract.
//
//   ringlet_join(NULL, &team);
//   ringlet_team_local_steps_create(team, &w, 1, &options, &sync);
#pragma once

#include <ringlet/aggregation.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ringlet_team ringlet_team;

/// A field that is zero gets its default. A null pointer to the options gives all the defaults.
typedef struct ringlet_team_options {
  const char* addresses;
  const char* name;
  int64_t min_size;
  ringlet_communicator* slice;
  int64_t round_deadline_ms;
  const char* checkpoints;
  int64_t checkpoint_interval_ms;
  int64_t timeout_ms;       ///< May be RINGLET_NO_LIMIT.
  int64_t peer_timeout_ms;  ///< May be RINGLET_NO_LIMIT.
  /// Called after the members have changed, with all their names.
  void (*on_change)(void* user, const char* const* members, size_t count);
  /// Called again and again during a wait. Returning anything but 0 makes the member leave.
  int (*while_waiting)(void* user);
  void* user;
} ringlet_team_options;

/// This member's name and rank, and the number of members. Any of the three pointers may be null.
/// The name lasts as long as the team.
RINGLET_EXPORT ringlet_code ringlet_team_member(const ringlet_team* team, const char** name,
                                                int* rank, int* size);
/// The memory must outlive the synchroniser.
RINGLET_EXPORT ringlet_code ringlet_team_register(ringlet_team* team, const char* name,
                                                  void* memory, size_t bytes);
RINGLET_EXPORT ringlet_code ringlet_team_require(ringlet_team* team, const char* name,
                                                 const char* value);
RINGLET_EXPORT ringlet_code ringlet_team_leave(ringlet_team* team);
RINGLET_EXPORT void ringlet_team_free(ringlet_team* team);

RINGLET_EXPORT ringlet_code ringlet_local_steps_weighted_step(ringlet_sync* sync, double lr,
                                                              double weight, bool* changed);

// The structs may grow at their ends. C programs use the inline functions that follow.

RINGLET_EXPORT ringlet_code ringlet_join_sized(const ringlet_team_options* options,
                                               size_t options_size, ringlet_team** team);
RINGLET_EXPORT ringlet_code ringlet_team_aggregator_create_sized(
    ringlet_team* team, const ringlet_tensor* gradients, size_t tensor_size, size_t count,
    const ringlet_aggregator_options* options, size_t options_size, ringlet_sync** sync);
RINGLET_EXPORT ringlet_code ringlet_team_local_steps_create_sized(
    ringlet_team* team, const ringlet_tensor* parameters, size_t tensor_size, size_t count,
    const ringlet_local_options* options, size_t options_size, ringlet_sync** sync);

static inline ringlet_code ringlet_join(const ringlet_team_options* options, ringlet_team** team) {
  return ringlet_join_sized(options, sizeof *options, team);
}

static inline ringlet_code ringlet_team_aggregator_create(ringlet_team* team,
                                                          const ringlet_tensor* gradients,
                                                          size_t count,
                                                          const ringlet_aggregator_options* options,
                                                          ringlet_sync** sync) {
  return ringlet_team_aggregator_create_sized(team, gradients, sizeof *gradients, count, options,
                                              sizeof *options, sync);
}

static inline ringlet_code ringlet_team_local_steps_create(ringlet_team* team,
                                                           const ringlet_tensor* parameters,
                                                           size_t count,
                                                           const ringlet_local_options* options,
                                                           ringlet_sync** sync) {
  return ringlet_team_local_steps_create_sized(team, parameters, sizeof *parameters, count, options,
                                               sizeof *options, sync);
}

#ifdef __cplusplus
}  // extern "C"
#endif
