// The C interface to metrics. Its argument is the `ringlet` command.
#define _POSIX_C_SOURCE 200809L

#include <ringlet/metrics.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                     \
  if (!(condition)) {                                                        \
    fprintf(stderr, "line %d failed: %s\n", __LINE__, ringlet_last_error()); \
    exit(1);                                                                 \
  }
#define REFUSED(call, word) \
  CHECK((call) == RINGLET_ERROR_INVALID_ARGUMENT && strstr(ringlet_last_error(), word))

int main(int argc, char** argv) {
  CHECK(argc == 2);
  const ringlet_label label = {"from", "C"}, no_value = {"from", NULL};
  const double bounds[] = {1, 2};
  ringlet_counter* counter;
  ringlet_gauge* gauge;
  ringlet_histogram* histogram;

  REFUSED(ringlet_counter_register(NULL, "Help.", NULL, 0, &counter), "null");
  REFUSED(ringlet_counter_register("c_total", "Help.", NULL, 1, &counter), "null");
  REFUSED(ringlet_gauge_register("c_level", "Help.", &no_value, 1, &gauge), "null");
  REFUSED(ringlet_histogram_register("c_size", "Help.", NULL, 2, NULL, 0, &histogram), "null");
  CHECK(counter == NULL && gauge == NULL && histogram == NULL);
  REFUSED(ringlet_counter_add(NULL, 1), "null");
  REFUSED(ringlet_metrics_set_job(""), "name");
  REFUSED(ringlet_metrics_job(NULL), "null");
  const char* job;
  CHECK(ringlet_metrics_job(&job) == RINGLET_OK && strlen(job) == 16);

  CHECK(ringlet_counter_register("c_total", "Help.", &label, 1, &counter) == RINGLET_OK);
  CHECK(ringlet_gauge_register("c_level", "Help.", NULL, 0, &gauge) == RINGLET_OK);
  CHECK(ringlet_histogram_register("c_size", "Help.", bounds, 2, &label, 1, &histogram) == 0);
  REFUSED(ringlet_counter_add(counter, -1), "c_total");
  CHECK(ringlet_counter_add(counter, 3) == RINGLET_OK);
  CHECK(ringlet_gauge_set(gauge, 5) == RINGLET_OK && ringlet_gauge_add(gauge, -1) == RINGLET_OK);
  CHECK(ringlet_histogram_observe(histogram, 1.5) == RINGLET_OK);
  ringlet_counter_free(counter);
  ringlet_gauge_free(gauge);
  ringlet_histogram_free(histogram);

  static char text[1 << 20];
  CHECK(setenv("COMMAND", argv[1], 1) == 0);
  FILE* pipe = popen("\"$COMMAND\" metrics | sed -E 's/ringlet_job=\"[^\"]*\",?//'", "r");
  CHECK(pipe != NULL && fread(text, 1, sizeof text - 1, pipe) > 0 && pclose(pipe) == 0);
  CHECK(strstr(text, "\nc_total{from=\"C\"} 3\n"));
  CHECK(strstr(text, "\nc_level{} 4\n"));
  CHECK(strstr(text, "\nc_size_bucket{from=\"C\",le=\"2\"} 1\n"));
  return 0;
}
