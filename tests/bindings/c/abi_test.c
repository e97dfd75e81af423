// Exercises the C interface on any number of ranks.
#define _POSIX_C_SOURCE 200809L  // For setenv.

#include <ringlet/aggregation.h>
#include <ringlet/cluster.h>
#include <ringlet/codec.h>
#include <ringlet/ringlet.h>

#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static ringlet_communicator* world;
static int rank;
static int size;

static void check(bool holds, const char* text, int line) {
  if (holds) return;
  fprintf(stderr, "rank %d, line %d: %s\nlast error: %s\n", rank, line, text, ringlet_last_error());
  _Exit(1);
}
#define CHECK(condition) check(condition, #condition, __LINE__)
#define OK(call) CHECK((call) == RINGLET_OK)
#define REFUSED(call) CHECK((call) == RINGLET_ERROR_INVALID_ARGUMENT)

static bool error_says(const char* text) { return strstr(ringlet_last_error(), text) != NULL; }

static ringlet_call sum_of(int32_t* value) {
  return (ringlet_call){.collective = RINGLET_ALLREDUCE,
                        .input = value,
                        .output = value,
                        .count = 1,
                        .type = RINGLET_I32};
}

static int count_ranks(ringlet_communicator* communicator) {
  int32_t one = 1;
  OK(ringlet_allreduce(communicator, &one, &one, 1, RINGLET_I32, RINGLET_SUM));
  return one;
}

static void zero_fields_are_defaults(void) {
  const ringlet_call barrier = {0};
  OK(ringlet_run(world, &barrier, 1, NULL));
  int32_t value = rank;
  const ringlet_call sum = sum_of(&value);
  OK(ringlet_run(world, &sum, 1, NULL));
  CHECK(value == size * (size - 1) / 2);
}

static void a_scaled_sum_takes_its_scale_as_given(void) {
  const double one = 1;
  for (int halves = 0; halves < 2; ++halves) {
    double result = -1;
    const ringlet_call call = {.collective = RINGLET_ALLREDUCE,
                               .input = &one,
                               .output = &result,
                               .count = 1,
                               .type = RINGLET_F64,
                               .op = RINGLET_SCALED_SUM,
                               .scale = 0.5 * halves};
    OK(ringlet_run(world, &call, 1, NULL));
    CHECK(result == 0.5 * halves * size);
  }
}

static void lists_have_an_entry_for_each_rank(void) {
  size_t counts[size];
  size_t offsets[size];
  int destinations[size];
  for (int r = 0; r < size; ++r) {
    counts[r] = 1;
    offsets[r] = size - 1 - r;
    destinations[r] = (r + 1) % size;
  }
  int reversed[size];
  int previous = -1;
  const ringlet_call calls[] = {{.collective = RINGLET_ALL_GATHER_V,
                                 .input = &rank,
                                 .output = reversed,
                                 .type = RINGLET_I32,
                                 .output_layout = {counts, offsets}},
                                {.collective = RINGLET_PERMUTE,
                                 .input = &rank,
                                 .output = &previous,
                                 .count = sizeof rank,
                                 .destinations = destinations}};
  OK(ringlet_run(world, calls, 2, NULL));
  for (int r = 0; r < size; ++r) CHECK(reversed[r] == size - 1 - r);
  CHECK(previous == (rank + size - 1) % size);
}

static void a_receive_reports_its_match(void) {
  int received[2] = {-1, -1};
  const ringlet_call calls[] = {{.collective = RINGLET_SEND,
                                 .input = &rank,
                                 .count = sizeof rank,
                                 .root = (rank + 1) % size,
                                 .tag = 7},
                                {.collective = RINGLET_RECEIVE,
                                 .output = received,
                                 .count = sizeof received,
                                 .root = RINGLET_ANY_SOURCE,
                                 .tag = RINGLET_ANY_TAG}};
  ringlet_status status;
  OK(ringlet_run(world, calls, 2, &status));
  CHECK(status.source == (rank + size - 1) % size && status.source == received[0]);
  CHECK(status.tag == 7 && status.bytes == sizeof rank);
}

static void store_code(void* user, ringlet_code code) { atomic_store((atomic_int*)user, code); }

static void started_calls_end_and_call_back(void) {
  int32_t value = 1;
  const ringlet_call sum = sum_of(&value);
  atomic_int code = -1;
  ringlet_request* request;
  OK(ringlet_start(world, &sum, 1, store_code, &code, &request));
  for (bool ended = false; !ended; sched_yield()) OK(ringlet_test(request, &ended));
  OK(ringlet_wait(request, NULL));
  ringlet_request_free(request);
  CHECK(code == RINGLET_OK && value == size);

  code = -1;
  OK(ringlet_start(world, &sum, 1, store_code, &code, NULL));
  while (code == -1) sched_yield();
  CHECK(code == RINGLET_OK && value == size * size);
}

static void prepared_calls_repeat(void) {
  int32_t value = 1;
  const ringlet_call sum = sum_of(&value);
  ringlet_persistent* persistent;
  OK(ringlet_prepare(world, &sum, 1, &persistent));
  OK(ringlet_persistent_run(persistent, NULL));
  ringlet_request* request;
  OK(ringlet_persistent_start(persistent, NULL, NULL, &request));
  OK(ringlet_wait(request, NULL));
  CHECK(value == size * size);
  ringlet_request_free(request);
  ringlet_persistent_free(persistent);
}

static void communicators_have_their_members(void) {
  ringlet_communicator* part;
  OK(ringlet_split(world, rank == 0 ? -1 : 0, 0, &part));
  CHECK((part == NULL) == (rank == 0));
  if (part != NULL) CHECK(count_ranks(part) == size - 1);
  ringlet_communicator_free(part);

  OK(ringlet_subset(world, &rank, 1, 0, &part));
  CHECK(count_ranks(part) == 1);
  OK(ringlet_close(part));

  int host = -1;
  OK(ringlet_host_of(world, 0, &host));
  CHECK(host == 0);
}

static void an_abort_reaches_every_rank(void) {
  ringlet_communicator* copy;
  OK(ringlet_duplicate(world, &copy));
  if (rank == 0) OK(ringlet_abort(copy, "out of coffee"));
  const ringlet_call barrier = {0};
  CHECK(ringlet_run(copy, &barrier, 1, NULL) == RINGLET_ERROR_ABORTED);
  CHECK(error_says("out of coffee"));
  const int* ranks;
  CHECK(ringlet_last_error_ranks(&ranks) == 1 && ranks[0] == 0);
  CHECK(count_ranks(world) == size);
  ringlet_communicator_free(copy);
}

static void bad_arguments_are_refused(void) {
  int32_t value = 5;
  REFUSED(ringlet_allreduce(NULL, &value, &value, 1, RINGLET_I32, RINGLET_SUM));
  CHECK(error_says("communicator is null"));
  REFUSED(ringlet_allreduce(world, &value, &value, 1, 256 + RINGLET_I32, RINGLET_SUM));
  REFUSED(ringlet_allreduce(world, &value, &value, 1, RINGLET_I32, -1));
  REFUSED(ringlet_allreduce(world, &value, &value, 1, RINGLET_F32, RINGLET_BIT_XOR));
  REFUSED(ringlet_run(world, &(ringlet_call){.collective = 256}, 1, NULL));
  REFUSED(ringlet_run(world, NULL, 1, NULL));
  REFUSED(ringlet_rank(world, NULL));
  REFUSED(ringlet_wait(NULL, NULL));
  REFUSED(ringlet_persistent_run(NULL, NULL));
  REFUSED(ringlet_close(NULL));
  ringlet_communicator* other = world;
  REFUSED(ringlet_init(&(ringlet_options){.timeout_ms = -2}, &other));
  CHECK(other == NULL && value == 5 && count_ranks(world) == size);
}

static void an_older_struct_gets_defaults(void) {
  int32_t value = 1;
  ringlet_call sum = sum_of(&value);
  sum.algorithm = "beyond the older struct";
  OK(ringlet_run_sized(world, &sum, offsetof(ringlet_call, algorithm), 1, NULL));
  CHECK(value == size);
  REFUSED(ringlet_run_sized(world, &sum, 0, 1, NULL));
  REFUSED(ringlet_run_sized(world, &sum, offsetof(ringlet_call, algorithm) + 1, 1, NULL));
}

/// A struct as a later version might have it.
#define NEWER(type) \
  struct {          \
    type known;     \
    uint64_t added; \
  }

static void a_newer_struct_works_unless_it_sets_an_unknown_field(void) {
  int32_t values[] = {1, 2};
  NEWER(ringlet_call) sums[] = {{sum_of(&values[0]), 0}, {sum_of(&values[1]), 1}};
  REFUSED(ringlet_run_sized(world, &sums->known, sizeof *sums, 2, NULL));
  CHECK(error_says("later version") && values[0] == 1);
  sums[1].added = 0;
  OK(ringlet_run_sized(world, &sums->known, sizeof *sums, 2, NULL));
  CHECK(values[0] == size && values[1] == 2 * size);
}

typedef NEWER(ringlet_codec) newer_codec;
typedef NEWER(ringlet_tensor) newer_tensor;

static int make_newer_codec(void* user, ringlet_codec_parameters* parameters,
                            ringlet_codec* codec) {
  (void)user, (void)parameters;
  CHECK(((newer_codec*)codec)->added == 0);
  ((newer_codec*)codec)->added = 1;
  return 0;
}

static void count_newer_array(void* user, const ringlet_tensor* array) {
  CHECK(array->name != NULL && ((const newer_tensor*)array)->added == 0);
  ++*(int*)user;
}

static void structs_from_the_library_have_the_programs_size(void) {
  float x = 1;
  OK(ringlet_register_codec_sized("newer", make_newer_codec, NULL, sizeof(newer_codec)));
  const ringlet_call call = {.collective = RINGLET_ALLREDUCE,
                             .input = &x,
                             .output = &x,
                             .count = 1,
                             .type = RINGLET_F32,
                             .codec = "newer"};
  REFUSED(ringlet_run(world, &call, 1, NULL));
  CHECK(error_says("later version"));

  ringlet_sync* sync;
  const ringlet_tensor parameter = {.name = "x", .data = &x, .type = RINGLET_F32};
  OK(ringlet_local_steps_create(world, &parameter, 1, NULL, &sync));
  OK(ringlet_local_steps_step(sync, 0.1, NULL));
  int arrays = 0;
  OK(ringlet_sync_arrays_sized(sync, count_newer_array, &arrays, sizeof(newer_tensor)));
  CHECK(arrays > 0);

  NEWER(ringlet_statistics) statistics = {.known.gradients = 7, .added = 7};
  OK(ringlet_sync_statistics_sized(sync, &statistics.known,
                                   offsetof(ringlet_statistics, gradients)));
  CHECK(statistics.known.rounds == 1 && statistics.known.gradients == 7);
  OK(ringlet_sync_statistics_sized(sync, &statistics.known, sizeof statistics));
  CHECK(statistics.known.gradients == 1 && statistics.added == 0);
  ringlet_sync_free(sync);
}

static int gather_over_world(void* user, const void* mine, void* all, size_t bytes) {
  const ringlet_call call = {
      .collective = RINGLET_ALL_GATHER, .input = mine, .output = all, .count = bytes};
  return (int)ringlet_run(user, &call, 1, NULL);
}

static void an_all_gather_starts_a_job(void) {
  ringlet_communicator* second;
  OK(ringlet_init_all_gather(rank, size, gather_over_world, world, NULL, &second));
  CHECK(count_ranks(second) == size);
  OK(ringlet_close(second));
}

static int accept_set(void* user, const char* key, const void* value, size_t bytes) {
  (void)user, (void)key, (void)value, (void)bytes;
  return 0;
}

static int refuse_get(void* user, const char* key, const void** value, size_t* bytes) {
  (void)user, (void)key, (void)value, (void)bytes;
  return 42;
}

static void a_failing_store_fails_the_start(void) {
  ringlet_communicator* second;
  CHECK(ringlet_init_store(0, 2, accept_set, refuse_get, NULL, NULL, &second) ==
        RINGLET_ERROR_STARTUP);
  CHECK(error_says("returned 42"));
}

static void note_warning(void* user, int level, const char* line) {
  if (level == RINGLET_LOG_WARNING && strstr(line, "RINGLET_TIMEOUT")) *(bool*)user = true;
}

static void join_with_a_warning_to_the_sink(void) {
  bool warned = false;
  CHECK(setenv("RINGLET_TIMOUT", "1s", 1) == 0);
  OK(ringlet_set_log_sink(note_warning, &warned));
  OK(ringlet_init(&(ringlet_options){.name = "c", .peer_timeout_ms = RINGLET_NO_LIMIT}, &world));
  OK(ringlet_set_log_sink(NULL, NULL));
  CHECK(warned);
  OK(ringlet_rank(world, &rank));
  OK(ringlet_size(world, &size));
}

static void the_cost_model_prices_real_and_imagined_clusters(void) {
  ringlet_cluster *real, *pod, *pair;
  OK(ringlet_cluster_of(world, &real));
  OK(ringlet_cluster_create(&(ringlet_blueprint){.slices = 2, .pod = "4x4"}, &pod));
  OK(ringlet_cluster_subset(pod, (const int[]){7, 0}, 2, false, &pair));
  int ranks, host, slice;
  OK(ringlet_cluster_size(real, &ranks));
  OK(ringlet_cluster_host_of(pod, 7, &host));
  OK(ringlet_cluster_slice_of(pair, 0, &slice));
  CHECK(ranks == size && host == 7 && slice == 1);

  const ringlet_call call = {
      .collective = RINGLET_ALLREDUCE, .count = 1 << 24, .type = RINGLET_F32};
  const char* algorithm;
  double bound, seconds, copy;
  OK(ringlet_cluster_lower_bound(pod, &call, &bound));
  OK(ringlet_cluster_estimate(pod, &call, 0, &algorithm, &seconds));
  CHECK(strcmp(algorithm, "nested") == 0 && bound > 0.05 && seconds > bound);
  OK(ringlet_cluster_estimate(pod, &call, 99, &algorithm, &seconds));
  CHECK(algorithm == NULL);
  OK(ringlet_cluster_exchange_time(pair, &(ringlet_transfer){0, 1, 1 << 20}, 1, &seconds));
  OK(ringlet_cluster_copy_time(pair, 1 << 20, 4096, &copy));
  CHECK(seconds > copy && copy > 0);
  REFUSED(ringlet_cluster_slice_of(pair, 2, &slice));
  ringlet_cluster_free(real);
  ringlet_cluster_free(pod);
  ringlet_cluster_free(pair);

  size_t held = SIZE_MAX;
  OK(ringlet_trim_memory(&held));
  CHECK(held <= 2 << 20);
}

int main(void) {
  CHECK(strchr(ringlet_version(), '.') != NULL);
  join_with_a_warning_to_the_sink();
  zero_fields_are_defaults();
  a_scaled_sum_takes_its_scale_as_given();
  lists_have_an_entry_for_each_rank();
  a_receive_reports_its_match();
  started_calls_end_and_call_back();
  prepared_calls_repeat();
  communicators_have_their_members();
  the_cost_model_prices_real_and_imagined_clusters();
  an_abort_reaches_every_rank();
  bad_arguments_are_refused();
  an_older_struct_gets_defaults();
  a_newer_struct_works_unless_it_sets_an_unknown_field();
  structs_from_the_library_have_the_programs_size();
  an_all_gather_starts_a_job();
  a_failing_store_fails_the_start();
  OK(ringlet_close(world));
  return 0;
}
