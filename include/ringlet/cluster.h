// The cost model for C. It mirrors <ringlet/cluster.hpp>, which gives each operation's contract.
#pragma once

#include <ringlet/ringlet.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ringlet_cluster ringlet_cluster;

/// Zero fields give the defaults.
typedef struct ringlet_blueprint {
  int hosts;
  int ranks_per_host;
  int slices;
  const char* pod;
  const char* topology;
  const char* profile;
  const char* machine;
} ringlet_blueprint;

typedef struct ringlet_transfer {
  int from;
  int to;
  size_t bytes;
} ringlet_transfer;

RINGLET_EXPORT ringlet_code ringlet_cluster_of(const ringlet_communicator* communicator,
                                               ringlet_cluster** cluster);
RINGLET_EXPORT ringlet_code ringlet_cluster_subset(const ringlet_cluster* cluster, const int* ranks,
                                                   size_t count, bool alongside,
                                                   ringlet_cluster** part);
RINGLET_EXPORT void ringlet_cluster_free(ringlet_cluster* cluster);

RINGLET_EXPORT ringlet_code ringlet_cluster_size(const ringlet_cluster* cluster, int* size);
RINGLET_EXPORT ringlet_code ringlet_cluster_host_of(const ringlet_cluster* cluster, int rank,
                                                    int* host);
RINGLET_EXPORT ringlet_code ringlet_cluster_slice_of(const ringlet_cluster* cluster, int rank,
                                                     int* slice);
RINGLET_EXPORT ringlet_code ringlet_cluster_exchange_time(const ringlet_cluster* cluster,
                                                          const ringlet_transfer* transfers,
                                                          size_t count, double* seconds);
RINGLET_EXPORT ringlet_code ringlet_cluster_copy_time(const ringlet_cluster* cluster, size_t bytes,
                                                      size_t run_bytes, double* seconds);

// ringlet_blueprint and ringlet_call may grow at their ends. C programs use the inline functions
// that follow.

RINGLET_EXPORT ringlet_code ringlet_cluster_create_sized(const ringlet_blueprint* blueprint,
                                                         size_t blueprint_size,
                                                         ringlet_cluster** cluster);
RINGLET_EXPORT ringlet_code ringlet_cluster_estimate_sized(const ringlet_cluster* cluster,
                                                           const ringlet_call* call,
                                                           size_t call_size, size_t place,
                                                           const char** algorithm, double* seconds);
RINGLET_EXPORT ringlet_code ringlet_cluster_lower_bound_sized(const ringlet_cluster* cluster,
                                                              const ringlet_call* call,
                                                              size_t call_size, double* seconds);

static inline ringlet_code ringlet_cluster_create(const ringlet_blueprint* blueprint,
                                                  ringlet_cluster** cluster) {
  return ringlet_cluster_create_sized(blueprint, sizeof *blueprint, cluster);
}

/// Gives the algorithm at index `place`, in order of predicted time. Index 0 is the quickest, which
/// Ringlet would choose. Past the last index, `*algorithm` becomes null.
static inline ringlet_code ringlet_cluster_estimate(const ringlet_cluster* cluster,
                                                    const ringlet_call* call, size_t place,
                                                    const char** algorithm, double* seconds) {
  return ringlet_cluster_estimate_sized(cluster, call, sizeof *call, place, algorithm, seconds);
}

static inline ringlet_code ringlet_cluster_lower_bound(const ringlet_cluster* cluster,
                                                       const ringlet_call* call, double* seconds) {
  return ringlet_cluster_lower_bound_sized(cluster, call, sizeof *call, seconds);
}

#ifdef __cplusplus
}  // extern "C"
#endif
