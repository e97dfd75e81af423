// Metrics for C. It mirrors <ringlet/metrics.hpp>, which gives each operation's contract.
//
//   ringlet_counter* samples;
//   const ringlet_label split = {"split", "train"};
//   ringlet_counter_register("samples_total", "Samples seen.", &split, 1, &samples);
//   ringlet_counter_add(samples, 64);
#pragma once

#include <ringlet/ringlet.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ringlet_counter ringlet_counter;
typedef struct ringlet_gauge ringlet_gauge;
typedef struct ringlet_histogram ringlet_histogram;

typedef struct ringlet_label {
  const char* name;
  const char* value;
} ringlet_label;

RINGLET_EXPORT ringlet_code ringlet_counter_register(const char* name, const char* help,
                                                     const ringlet_label* labels,
                                                     size_t label_count, ringlet_counter** counter);
RINGLET_EXPORT ringlet_code ringlet_gauge_register(const char* name, const char* help,
                                                   const ringlet_label* labels, size_t label_count,
                                                   ringlet_gauge** gauge);
RINGLET_EXPORT ringlet_code ringlet_histogram_register(const char* name, const char* help,
                                                       const double* bounds, size_t bound_count,
                                                       const ringlet_label* labels,
                                                       size_t label_count,
                                                       ringlet_histogram** histogram);

RINGLET_EXPORT ringlet_code ringlet_counter_add(const ringlet_counter* counter, double amount);
RINGLET_EXPORT ringlet_code ringlet_gauge_set(const ringlet_gauge* gauge, double value);
RINGLET_EXPORT ringlet_code ringlet_gauge_add(const ringlet_gauge* gauge, double amount);
RINGLET_EXPORT ringlet_code ringlet_histogram_observe(const ringlet_histogram* histogram,
                                                      double value);

/// These free the handle, and ignore null. The series stays.
RINGLET_EXPORT void ringlet_counter_free(ringlet_counter* counter);
RINGLET_EXPORT void ringlet_gauge_free(ringlet_gauge* gauge);
RINGLET_EXPORT void ringlet_histogram_free(ringlet_histogram* histogram);

RINGLET_EXPORT ringlet_code ringlet_metrics_set_job(const char* name);
/// Gives the job's name, which stays valid until this thread calls the function again.
RINGLET_EXPORT ringlet_code ringlet_metrics_job(const char** name);

#ifdef __cplusplus
}  // extern "C"
#endif
